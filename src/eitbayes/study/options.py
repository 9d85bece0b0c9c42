"""The options of a run."""

from typing import Annotated, Literal

from pydantic import Field

from eitbayes.inference.samplers import SAMPLERS
from eitbayes.montecarlo.run import MIN_DRAWS
from eitbayes.setup.table import Positive, Table


class Options(Table):
    """See `reconstruct`."""

    method: Literal["mcmc", "laplace", "map", "ml", "least-squares"]
    sampler: Literal[*SAMPLERS] | None  # type: ignore[valid-type]
    seed: Annotated[int, Field(ge=0)]
    chains: Annotated[int, Field(ge=2, le=1024)]
    draws: Annotated[int, Field(ge=MIN_DRAWS, le=100_000)] | None
    max_time: Positive
    sensitivity: bool
