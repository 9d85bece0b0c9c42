"""Progress, messages and exit statuses."""

import atexit
import gc
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from eitbayes.cores import collect_seldom
from eitbayes.errors import ON_COMMAND_LINE, EitBayesError, InputError, MisfitError
from eitbayes.progress import COMPILING, Progress, Status

if TYPE_CHECKING:
    from eitbayes.study.result import Result, SeriesResult

BAD_INPUT, NOT_CONVERGED, DOES_NOT_FIT, INTERRUPTED = 2, 3, 4, 130
_STATUS: dict[type, int] = {InputError: BAD_INPUT, MisfitError: DOES_NOT_FIT}
_SECONDS_BETWEEN_LINES = 10.0


def settle_interpreter() -> None:
    """Spare a short-lived process work that it does not need."""
    collect_seldom()
    atexit.register(gc.freeze)
    # BLAS is held to one thread anyway, and starting the others costs time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn an error of ours into one message and its exit status."""
    before = ON_COMMAND_LINE.set(True)
    try:
        yield
    except EitBayesError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(_STATUS.get(type(error), NOT_CONVERGED)) from None
    finally:
        ON_COMMAND_LINE.reset(before)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal. A log gets a line for each stage, and more while a stage lasts."""
    from rich import progress
    from rich.console import Console

    console, announced = Console(stderr=True, highlight=False, soft_wrap=True), set()
    columns = "{task.description}", progress.BarColumn(), progress.TimeElapsedColumn()
    bar = progress.Progress(
        *columns, "{task.fields[health]}", console=console, transient=True,
        disable=not console.is_interactive,
    )  # fmt: skip
    task, ended = bar.add_task("Starting", total=1.0, health=""), threading.Event()

    def show(status: Status) -> None:
        if status.stage not in announced:
            announced.add(status.stage)
            if status.stage == COMPILING:
                console.print("Compiling the solver. This happens only on the first run.")
            elif bar.disable:
                console.print(status.stage)
        if status.stage != COMPILING:
            done = min(status.done, 0.99)  # A full bar would stop its clock.
            bar.update(task, description=status.stage, completed=done, health=status.health)

    def log() -> None:
        while bar.disable and not ended.wait(_SECONDS_BETWEEN_LINES):
            now = bar.tasks[0]
            share = f"{now.completed:.0%}" if now.completed else ""
            text = ", ".join(filter(None, [f"{now.elapsed:.0f} s", share, now.fields["health"]]))
            console.print(f"{now.description}: {text}", markup=False)

    threading.Thread(target=log, daemon=True).start()  # Some stages report only their start.
    try:
        with bar:
            yield show
    finally:
        ended.set()


def analyse(
    out: Path, overwrite: bool, resume: bool,
    work: Callable[[Progress, Path], "Result | SeriesResult"],
) -> None:  # fmt: skip
    """Do the `work` with a progress bar and a checkpoint. Then save it, print it, and exit."""
    from eitbayes.parallel.processes import ready_pool

    ready_pool("arviz_stats.base", "eitbayes.report.page")  # They start while this one imports.
    with progress_bar() as progress:
        from eitbayes.parallel.checkpoint import has_checkpoint, remove_checkpoint
        from eitbayes.study.result import REPORT_FILE, prepare_folder

        checkpoint = prepare_folder(out, overwrite, resume)
        try:
            result = work(progress, checkpoint)
            progress(Status("Writing the report"))
            _save(result, out, overwrite or resume, checkpoint)
        except KeyboardInterrupt:
            typer.echo("Stopped. To go on, run the same command with --resume.", err=True)
            raise typer.Exit(INTERRUPTED) from None
        if result.converged is not False or not has_checkpoint(checkpoint):
            remove_checkpoint(checkpoint)
    typer.echo(f"{result}\nReport: {out / REPORT_FILE}")
    if not result.has_answer:
        raise typer.Exit(NOT_CONVERGED if result.fits else DOES_NOT_FIT)


def _save(result: "Result | SeriesResult", out: Path, overwrite: bool, checkpoint: Path) -> None:
    try:
        result.save(out, overwrite)
    except InputError as error:
        if not checkpoint.exists():
            raise
        raise InputError(f"{error}. The checkpoint is kept. To go on, pass --resume") from error
