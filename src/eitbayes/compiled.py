"""How this package compiles with Numba."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from numba import njit
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Callers allocate, so compiled code needs no reference counts, which would slow its inner loops.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_FREEDOMS = {"reassoc", "contract", "nsz"}
_IMPORT = re.compile(r"^ *(?:from|import) (eitbayes[\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE)


def compiled(function: Function, **options: Any) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk if possible."""
    # Numba watches only the function's own file, though its code holds functions and constants of
    # others. It names the cache's files after the function, so the name carries all the sources.
    function.__qualname__ += f"_{_sources_digest(function.__module__)}"
    dispatcher = njit(nogil=True, **_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # No cache folder is writable.
        dispatcher._cache = _Cache(function)
    return dispatcher


def vectorised(function: Function) -> Function:
    """As `compiled`, but free to reorder sums, so that they run in SIMD registers."""
    return compiled(function, fastmath=_FREEDOMS)


def inlined(function: Function) -> Function:
    """Compile into each caller."""
    return njit(forceinline=True, **_OPTIONS)(function)


class _Cache(FunctionCache):
    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError):  # A full disk only means that the next run compiles again.
            super().save_overload(*arguments)


@cache
def _sources_digest(module: str) -> str:
    """A hash of a module, and of those of this package that it imports, directly or not."""
    modules, digest = [module], hashlib.sha256()
    for name in modules:
        text, imported = _source(name)
        digest.update(text)
        modules += [each for each in imported if each not in modules]
    return digest.hexdigest()[:12]


@cache
def _source(module: str) -> tuple[bytes, list[str]]:
    """A module's text, and the names that it imports. A name that is no module has neither."""
    path = Path(__file__).parents[1].joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    text, imported = file.read_bytes() if file.is_file() else b"", []
    for origin, names in _IMPORT.findall(text.decode()):
        imported += [origin, *(f"{origin}.{name}" for name in re.findall(r"\w+", names))]
    return text, imported
