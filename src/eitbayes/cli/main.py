"""The commands. Heavy modules are imported inside them, so that --help is quick."""

import atexit
import gc
import os
import sys
from itertools import count
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from eitbayes.cli.console import conclude, exit_status, plain_errors, progress_bar
from eitbayes.errors import NoAnswerError
from eitbayes.progress import Status

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Setup = Annotated[str, Option(metavar="NAME|FILE", help="kit4, ktc2023 or a TOML set-up file.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is already there.")]
Seed = Annotated[int, Option(help="Fixes the random numbers.")]


@app.callback()
def main() -> None:
    """Bayesian electrical impedance tomography: conductivity with error bars, in seconds.

    Exit statuses: 0 done, 2 bad input, 3 not converged, 4 the model does not fit.
    """
    # The libraries make a million lasting objects. Scanning them again and again costs 0.5 s.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # BLAS is held to one thread anyway, and starting the others costs time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Units and names are not ASCII, and a pipe's encoding may be.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]


@app.command()
@plain_errors()
def demo(
    out: Annotated[Path | None, Option(help="Folder for the result. [default: a new one]")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Reconstruct a simulated tank, and show it beside its truth."""
    from eitbayes.study.demo import demo
    from eitbayes.study.result import REPORT_FILE, check_folder

    names = (Path("demo" if number == 1 else f"demo-{number}") for number in count(1))
    out = out or next(name for name in names if overwrite or not name.exists())
    check_folder(out, overwrite)
    with progress_bar() as progress:
        result = demo(progress)
        progress(Status("Writing the report"))
        result.save(out, overwrite)
    conclude(result, out / REPORT_FILE)


@app.command()
@plain_errors()
def run(
    data: Annotated[Path, Argument(help="The recording.")],
    setup: Setup,
    out: Annotated[Path, Option(help="Folder for result.nc, report.html and summary.json.")],
    reference: Annotated[Path | None, Option(help="A recording of the uniform body.")] = None,
    prior: Annotated[str | None, Option(help="smooth. [default: the set-up's, or smooth]")] = None,
    method: Annotated[str, Option(help="mcmc, laplace (an approximation) or map.")] = "mcmc",
    seed: Seed = 0,
    chains: Annotated[int, Option(help="A multiple of 4. Each 8 can use one core.")] = 16,
    draws: Annotated[
        int | None, Option(help="Keep this many draws a chain. [default: until converged]")
    ] = None,
    max_time: Annotated[float, Option(help="Stop sampling after this many seconds.")] = 600,
    overwrite: Overwrite = False,
) -> None:
    """Find the conductivity, with its uncertainty, and write a report."""
    from eitbayes.study.reconstruct import reconstruct
    from eitbayes.study.result import REPORT_FILE, check_folder

    check_folder(out, overwrite)
    with progress_bar() as progress:
        result = reconstruct(
            data, setup, reference, prior=prior, method=method, seed=seed, chains=chains,
            draws=draws, max_time=max_time, progress=progress,
        )  # fmt: skip
        progress(Status("Writing the report"))
        result.save(out, overwrite)
    conclude(result, out / REPORT_FILE)


@app.command()
@plain_errors()
def export(
    folder: Annotated[Path, Argument(help="The folder of a run.")],
    file: Annotated[Path, Argument(help="The .npz file to write.")],
    pixels: Annotated[int, Option(help="Pixels along each side.")] = 256,
    unconverged: Annotated[
        bool, Option("--unconverged", help="Export even if the chains did not converge.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a result's images to a file."""
    from eitbayes.study.result import Result

    result = Result.open(folder)
    try:
        result.export(file, pixels, unconverged, overwrite)
    except NoAnswerError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(exit_status(result)) from None
    typer.echo(f"Wrote {file}")
