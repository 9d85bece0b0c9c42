"""Sharing a batch among workers, in a way that cannot change the result."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from eitbayes.arrays import Array, blocks
from eitbayes.linalg.lanes import LANES

Mapper = Callable[..., Iterable[Any]]  # the built-in `map`, or an executor's


def in_blocks(
    function: Callable[..., Any], mapper: Mapper = map, rows: int = LANES
) -> Callable[..., Any]:
    """Apply `function` to fixed blocks of its arguments' rows, and join what it returns.

    The blocks do not depend on the number of workers, so neither does any rounding.
    """

    def apply(*batches: Array) -> Any:
        cuts = blocks(len(batches[0]), rows)
        parts = list(
            (mapper if len(cuts) > 1 else map)(
                function, *([batch[cut] for cut in cuts] for batch in batches)
            )
        )
        if isinstance(parts[0], tuple):
            return tuple(map(np.concatenate, zip(*parts, strict=True)))
        return np.concatenate(parts)

    return apply
