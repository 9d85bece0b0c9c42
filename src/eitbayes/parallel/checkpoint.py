"""Checkpoints on disk, from which a run goes on to the draws that an unbroken one would give."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.random import Generator

from eitbayes.arrays import Array
from eitbayes.errors import InputError, advice
from eitbayes.io.output import write_files
from eitbayes.montecarlo.chain import Streams
from eitbayes.montecarlo.store import NOWHERE, Fields, Store

SECONDS_BETWEEN = 10.0
_LAYOUT = 2  # of the kept fields, so that a checkpoint with other ones counts as another run's


def fingerprint(settings: Any, arrays: Iterable[Array]) -> str:
    """Stands for all that fixes a run's draws: this release, `settings` as JSON, and arrays."""
    digest = hashlib.sha256(json.dumps([version("eitbayes"), _LAYOUT, settings]).encode())
    for each in arrays:
        digest.update(np.ascontiguousarray(each).tobytes())
    return digest.hexdigest()


def open_store(folder: str | Path | None, run: str) -> Store:
    """For the run with this fingerprint. A folder that holds another run's is refused."""
    return NOWHERE if folder is None else _Checkpoint(Path(folder), run)


def has_checkpoint(folder: Path) -> bool:
    """Whether any work is kept in it."""
    return any(file.name != "run.kept.npz" for file in folder.glob("*.kept.npz"))


def remove_checkpoint(folder: Path) -> None:
    """Remove what a run kept, and then the folder unless it holds anything else."""
    for file in folder.glob("*.kept.npz"):
        file.unlink()
    for scratch in [
        *folder.glob(".writing-*"),
        *folder.parent.glob(".writing-*"),
    ]:  # left by a kill
        shutil.rmtree(scratch)
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()


class _Checkpoint(Store):
    """One file for each name, which is replaced only by a whole one."""

    def __init__(self, folder: Path, run: str):
        self._folder, self._run, self._prefix, self._last = folder, run, "", time.monotonic()
        if not self.load("run"):  # From now on, the folder says whose it is.
            self.keep("run", lambda: {"started": np.ones(())}, now=True)

    def load(self, name: str, rngs: Streams = ()) -> Fields:
        if not self._file(name).exists():
            return {}
        fields, states = self._read(self._file(name))
        for rng, state in zip(_listed(rngs), states, strict=True):
            rng.bit_generator.state = state
        return fields

    def keep(
        self, name: str, fields: Callable[[], Fields], rngs: Streams = (), now: bool = False
    ) -> None:
        if now or time.monotonic() > self._last + SECONDS_BETWEEN:
            about = {"run": self._run, "states": [rng.bit_generator.state for rng in _listed(rngs)]}
            named: dict[str, Any] = fields() | {"about": np.array(json.dumps(about))}
            write_files({self._file(name): lambda path: np.savez(path, **named)}, overwrite=True)
            self._last = time.monotonic()

    def within(self, name: str) -> Store:
        part = copy(self)
        part._prefix = f"{self._prefix}{name}-"
        return part

    def _file(self, name: str) -> Path:
        return self._folder / f"{self._prefix}{name}.kept.npz"

    def _read(self, file: Path) -> tuple[Fields, list[Any]]:
        try:
            with np.load(file) as stored:
                fields = dict(stored)
            about = json.loads(fields.pop("about").item())
        except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
            raise InputError(
                f"{file} is damaged ({error}). Delete it to go on without it"
            ) from error
        if about["run"] != self._run:
            raise InputError(
                f"{self._folder} is of a run with other data, settings or another release of "
                "eitbayes, so it cannot be resumed. Start afresh with "
                + advice("--overwrite", "another folder as checkpoint")
            )
        return fields, about["states"]


def _listed(rngs: Streams) -> Sequence[Generator]:
    return [rngs] if isinstance(rngs, Generator) else rngs
