"""Where a long run keeps what it would need to go on after a break."""

from collections.abc import Callable

from eitbayes.arrays import Array
from eitbayes.montecarlo.chain import Streams

Fields = dict[str, Array]


class Store:
    """This one keeps nothing. A subclass keeps the latest fields of each name."""

    def load(self, name: str, rngs: Streams = ()) -> Fields:
        """What was kept, or nothing. It puts `rngs` back as they were then."""
        return {}

    def keep(
        self, name: str, fields: Callable[[], Fields], rngs: Streams = (), now: bool = False
    ) -> None:
        """Keep the fields and the state of `rngs`: `now`, or else if it is time to."""

    def within(self, name: str) -> "Store":
        """A store for one part of the run, whose names are its own."""
        return self


NOWHERE = Store()
