"""The options of a run."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from eitbayes.errors import InputError
from eitbayes.inference.samplers import SAMPLERS
from eitbayes.montecarlo.run import MIN_DRAWS
from eitbayes.setup.source import Span
from eitbayes.toml_table import Positive, Table

_MAX_DRAWS = 200_000


class _Sampling(Table):
    seed: Annotated[int, Field(ge=0)]
    chains: Annotated[int, Field(ge=2, le=1024)]
    draws: Annotated[int, Field(ge=MIN_DRAWS, le=100_000)] | None
    max_time: Positive


class SeriesOptions(_Sampling):
    """See `series`."""

    full: Span | Literal["all"] | None


class Options(_Sampling):
    """See `reconstruct`."""

    method: Literal["mcmc", "laplace", "map", "ml", "least-squares"]
    sampler: Literal[*SAMPLERS] | None  # type: ignore[valid-type]
    sensitivity: bool
    anyway: bool

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.sampler and self.method != "mcmc":
            raise InputError(f"a sampler needs the method mcmc, found {self.method}")
        if self.method == "mcmc" and self.chains * (self.draws or 0) > _MAX_DRAWS:
            raise InputError(f"expected up to {_MAX_DRAWS} draws in all chains together")
        return self
