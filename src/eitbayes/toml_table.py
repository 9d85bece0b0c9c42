"""What all tables of settings share: strict values, and errors that name the key."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from eitbayes.errors import InputError


def none_if_unknown(value: Any) -> Any:
    """The word "unknown" stands for None."""
    return None if value == "unknown" else value


Number = Annotated[float, Field(strict=True)]
Positive = Annotated[float, Field(strict=True, gt=0)]
Point = Annotated[list[Number], Field(min_length=2, max_length=3)]
PositiveOrUnknown = Annotated[Positive | None, BeforeValidator(none_if_unknown)]


def _beside_the_table(name: str, info: ValidationInfo) -> str:
    return str(Path(info.context or "", name))


# A relative name starts from the folder of the file that holds it.
FileName = Annotated[str, AfterValidator(_beside_the_table)]


class Table(BaseModel):
    """Unknown keys are errors. The letter case of keys and words does not matter."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    verbatim: ClassVar[frozenset[str]] = (
        frozenset()
    )  # keys, such as file names, whose letter case matters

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
            if isinstance(value, str) and key not in cls.verbatim:
                value = " ".join(value.lower().split())
            # Tuples, and NumPy's numbers and arrays, count as plain ones.
            tidy[key] = _plain(value)
        return tidy

    @classmethod
    def checked(cls, values: Any, source: str, folder: Path | None = None) -> Self:
        """Validate `values`, which came from `source`."""
        try:
            return cls.model_validate(values, context=folder)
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
        return cls.checked(values, str(path), path.parent)

    def require_only(self, keys: Mapping[str, set[str]], shape: str) -> None:
        """Of the `keys` of all shapes, those of `shape` must be given, and no others."""
        given = {key for each in keys.values() for key in each if getattr(self, key) is not None}
        if given != keys[shape]:
            raise InputError(
                f"a {shape} needs {' and '.join(sorted(keys[shape]))}, "
                f"found {' and '.join(sorted(given)) or 'no size'}"
            )

    def to_toml(self) -> str:
        """The text of a file that reads back as this table of tables."""
        lines = []
        for name, table in self.model_dump(exclude_unset=True).items():
            keys = [f"{_key(key)} = {_toml(value)}" for key, value in (table or {}).items()]
            lines += [f"[{name}]", *keys, ""] if keys else []
        return "\n".join(lines)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _key(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else _toml(name)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + " }"
    return json.dumps("unknown" if value is None else value, ensure_ascii=False)


def _describe(problem: Any) -> str:
    where = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"{where} is missing"
    if problem["type"] == "extra_forbidden":
        return f"{where} is not a known key"
    if problem["type"] == "value_error":
        return f"{where}: {problem['ctx']['error']}".removeprefix(": ")
    return f"{where} {problem['msg'].removeprefix('Input ')}, found {problem['input']!r:.60}"
