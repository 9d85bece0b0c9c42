"""The options of a run."""

from typing import Annotated, Literal

from pydantic import Field

from eitbayes.montecarlo.diagnostics import SUPERCHAINS
from eitbayes.montecarlo.run import MIN_DRAWS
from eitbayes.setup.table import Positive, Table


class Options(Table):
    """See `reconstruct`."""

    method: Literal["mcmc", "laplace", "map"]
    seed: Annotated[int, Field(ge=0)]
    chains: Annotated[int, Field(ge=SUPERCHAINS, le=1024, multiple_of=SUPERCHAINS)]
    draws: Annotated[int, Field(ge=MIN_DRAWS, le=100_000)] | None
    max_time: Positive
