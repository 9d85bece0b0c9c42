"""Where a long run keeps what it would need to go on after a break."""

from collections.abc import Callable, Sequence

from eitbayes.arrays import Array
from eitbayes.montecarlo.chain import Streams


class Store:
    """This one keeps nothing. A subclass keeps the latest arrays of each name."""

    def load(self, name: str, rngs: Streams = ()) -> list[Array]:
        """What was kept, or nothing. It puts `rngs` back as they were then."""
        return []

    def keep(
        self,
        name: str,
        arrays: Callable[[], Sequence[Array]],
        rngs: Streams = (),
        now: bool = False,
    ) -> None:
        """Keep the arrays and the state of `rngs`: `now`, or else if it is time to."""

    def within(self, name: str) -> "Store":
        """A store for one part of the run, whose names are its own."""
        return self


NOWHERE = Store()
