"""What all tables of settings share: strict values, and errors that name the key."""

import json
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from eitbayes.errors import InputError


def _none_if_unknown(value: Any) -> Any:
    return None if value == "unknown" else value


Number = Annotated[float, Field(strict=True)]
Positive = Annotated[float, Field(strict=True, gt=0)]
PositiveOrUnknown = Annotated[Positive | None, BeforeValidator(_none_if_unknown)]


class Verbatim:
    """Marks a text field, such as a file name, whose letter case matters."""


class Table(BaseModel):
    """Unknown keys are errors. The letter case of keys and words does not matter."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        tidy = {}
        for typed, value in values.items():
            key = str(typed).lower()
            if key in tidy:
                raise ValueError(f"{key} is given twice")
            field = cls.model_fields.get(key)
            if isinstance(value, str) and not (field and Verbatim in field.metadata):
                value = " ".join(value.lower().split())
            # NumPy's numbers and arrays count as plain ones.
            tidy[key] = value.tolist() if hasattr(value, "tolist") else value
        return tidy

    @classmethod
    def checked(cls, values: Any, source: str) -> Self:
        """Validate `values`, which came from `source`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = "; ".join(_describe(problem) for problem in error.errors()[:5])
            raise InputError(f"{source}: {problems}") from None

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a TOML file."""
        try:
            values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
        except ValueError as error:
            raise InputError(f"{path}: expected a TOML file in UTF-8 ({error})") from error
        return cls.checked(values, str(path))

    def to_toml(self) -> str:
        """The text of a file that reads back as this table of tables."""
        lines = []
        for name, table in self.model_dump(exclude_unset=True).items():
            given = {
                key: "unknown" if value is None else value for key, value in (table or {}).items()
            }
            keys = [f"{key} = {json.dumps(value)}" for key, value in given.items()]
            lines += [f"[{name}]", *keys, ""] if keys else []
        return "\n".join(lines)


def _describe(problem: Any) -> str:
    where = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"{where} is missing"
    if problem["type"] == "extra_forbidden":
        return f"{where} is not a known key"
    if problem["type"] == "value_error":
        return f"{where}: {problem['ctx']['error']}".removeprefix(": ")
    return f"{where} {problem['msg'].removeprefix('Input ')}, found {problem['input']!r:.60}"
