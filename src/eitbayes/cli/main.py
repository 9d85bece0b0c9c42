"""The commands. Heavy modules are imported inside them, so that --help is quick."""

import sys
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import eitbayes
from eitbayes.cli import lungs, plan_command, simulate_command
from eitbayes.cli.arguments import Anyway, Data, Overwrite, Prior, Reference, Seed, Setup
from eitbayes.cli.console import (
    DOES_NOT_FIT,
    analyse,
    plain_errors,
    progress_bar,
    settle_interpreter,
)
from eitbayes.errors import InputError
from eitbayes.progress import Progress

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for group in (lungs, plan_command, simulate_command):
    app.add_typer(group.commands)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"eitbayes {eitbayes.__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the release.")
    ] = False,
) -> None:
    """Bayesian electrical impedance tomography: conductivity with error bars, in seconds.

    Exit statuses: 0 done, 2 bad input, 3 not converged, 4 the model does not fit.
    """
    settle_interpreter()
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
    names = (Path("demo" if number == 1 else f"demo-{number}") for number in count(1))
    out = out or next(name for name in names if overwrite or not name.exists())

    def work(progress: Progress, _: Path) -> Any:
        from eitbayes.study.demo import demo

        return demo(progress)

    analyse(out, overwrite, False, work)


@app.command()
@plain_errors()
def run(
    data: Data,
    setup: Setup,
    out: Annotated[Path, Option(help="Folder for result.nc, report.html and summary.json.")],
    reference: Reference = None,
    calibration: Annotated[
        Path | None, Option(help="The rig, from eitbayes calibrate. [default: fitted in this run]")
    ] = None,
    prior: Prior = None,
    method: Annotated[
        str | None,
        Option(
            help="mcmc, laplace (an approximation), map, ml or least-squares. "
            "[default: mcmc, and for a series laplace]"
        ),
    ] = None,
    sampler: Annotated[
        str | None,
        Option(
            help="hmc, random-walk, independence, importance, sir, rejection or smc. [default: hmc]"
        ),
    ] = None,
    seed: Seed = 0,
    chains: Annotated[int, Option(help="Each 8 chains can use one core.")] = 16,
    draws: Annotated[
        int | None, Option(help="Keep this many draws a chain. [default: until converged]")
    ] = None,
    max_time: Annotated[float, Option(help="Stop sampling after this many seconds.")] = 600,
    sensitivity: Annotated[
        bool, Option("--sensitivity", help="Show how the MAP moves with the prior's settings.")
    ] = False,
    series: Annotated[
        bool,
        Option("--series", help="The frames are moments in time. --reference may be 5 or 1-20."),
    ] = False,
    full: Annotated[
        str | None, Option(metavar="FRAMES", help="Of a series: sample these, such as 10-12.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler. [default: this machine]")
    ] = None,
    anyway: Anyway = False,
    overwrite: Overwrite = False,
    resume: Annotated[
        bool, Option("--resume", help="Go on with a run that was stopped, or ran out of time.")
    ] = False,
) -> None:
    """Find the conductivity, with its uncertainty, and write a report."""
    if full and not series:
        raise InputError("--full needs --series")
    if series and (
        sampler or sensitivity or anyway or method not in (None, "laplace", "map", "mcmc")
    ):
        raise InputError(
            "--series takes the method laplace or mcmc, and no --sampler, --sensitivity or --anyway"
        )

    def work(progress: Progress, checkpoint: Path) -> Any:
        common: dict[str, Any] = {"prior": prior, "seed": seed, "chains": chains, "draws": draws}
        common |= {"max_time": max_time, "checkpoint": checkpoint, "progress": progress}
        common |= {"scheduler": scheduler, "calibration": calibration}
        if series:
            sampled = full or ("all" if method == "mcmc" else None)
            return eitbayes.series(data, setup, reference, full=sampled, **common)
        common |= {"method": method or "mcmc", "sampler": sampler, "sensitivity": sensitivity}
        common |= {"anyway": anyway}
        return eitbayes.reconstruct(data, setup, reference, **common)

    analyse(out, overwrite, resume, work)


@app.command()
@plain_errors()
def check(
    data: Data,
    setup: Setup,
    reference: Reference = None,
    out: Annotated[Path | None, Option(help="Folder for check.png and check.json.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Say what a recording holds, and whether it can come from the set-up."""
    from eitbayes.study.check import check

    with progress_bar() as progress:
        found = check(data, setup, reference, progress=progress)
    typer.echo(found)
    if out:
        found.save(out, overwrite)
    raise typer.Exit(0 if found.passed else DOES_NOT_FIT)


@app.command()
@plain_errors()
def calibrate(
    references: Annotated[list[Path], Argument(help="Recordings of the uniform body.")],
    setup: Setup,
    out: Annotated[Path, Option(help="The .nc file to write. Its report goes beside it.")],
    overwrite: Overwrite = False,
) -> None:
    """Learn the rig's true shape, and show each electrode's gain, contact and noise."""
    from eitbayes.io.output import check_writable
    from eitbayes.study.calibrate import calibrate, calibration_files

    check_writable(files := calibration_files(out), overwrite)
    with progress_bar() as progress:
        found = calibrate(references[0], setup, *references[1:], progress=progress)
    found.save(out, overwrite)
    for note in found.summary["notes"]:
        typer.echo(f"Note: {note}")
    typer.echo("Wrote {} and {}".format(*files))


@app.command()
@plain_errors()
def init(
    data: Annotated[Path | None, Argument(help="A recording to learn the protocol from.")] = None,
    out: Annotated[Path, Option(help="The set-up file to write.")] = Path("setup.toml"),
    overwrite: Overwrite = False,
) -> None:
    """Write a commented set-up file."""
    from eitbayes.io.output import write_files
    from eitbayes.study.init import setup_text

    text = setup_text(data)
    write_files({out: lambda path: path.write_text(text, encoding="utf-8")}, overwrite)
    typer.echo(f"Wrote {out}. Fill in its blanks, then run eitbayes check.")


@app.command()
@plain_errors()
def export(
    folder: Annotated[Path, Argument(help="The folder of a run.")],
    file: Annotated[Path, Argument(help="The file to write: .npz, .csv, .mat or .vtu.")],
    pixels: Annotated[
        int | None, Option(help="Pixels along each side. [default: 256; 48 in 3D; 32 for a series]")
    ] = None,
    unconverged: Annotated[
        bool, Option("--unconverged", help="Export even if the chains did not converge.")
    ] = False,
    anyway: Anyway = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a result's images to a file."""
    _open(folder, anyway).export(file, pixels, unconverged, overwrite)
    typer.echo(f"Wrote {file}")


@app.command()
@plain_errors()
def report(
    folder: Annotated[Path, Argument(help="The folder of a run, or its result.nc.")],
    out: Annotated[Path | None, Option(help="The page to write. [default: the run's own]")] = None,
    anyway: Anyway = False,
    overwrite: Overwrite = False,
) -> None:
    """Draw the report of a stored result again."""
    from eitbayes.study.result import REPORT_FILE

    if anyway and not out:
        raise InputError("--anyway needs --out, so that the run's own page keeps its verdict")
    page = out or (folder if folder.is_dir() else folder.parent) / REPORT_FILE
    # The run's own page holds nothing that result.nc does not.
    _open(folder, anyway).report(page, overwrite or out is None)
    typer.echo(f"Wrote {page}")


def _open(folder: Path, anyway: bool) -> Any:
    result = eitbayes.Result.open(folder)
    if anyway and (result := result.anyway()).caveat:
        typer.echo(result.caveat, err=True)
    return result


@app.command()
@plain_errors()
def prior(
    setup: Setup,
    out: Annotated[Path, Option(help="The picture to write: .png, .pdf or .svg.")],
    prior: Prior = None,
    draws: Annotated[int, Option(help="How many to show.", min=1, max=24)] = 6,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Show what the prior believes, before any data."""
    from eitbayes.study.prior_view import prior_draws

    prior_draws(setup, prior, draws, seed).save(out, overwrite)
    typer.echo(f"Wrote {out}")


@app.command()
@plain_errors()
def compare(data: Data, setup: Setup, reference: Reference = None, seed: Seed = 0) -> None:
    """Weigh the evidence for one round anomaly against none."""
    from eitbayes.study.compare import compare

    with progress_bar() as progress:
        found = compare(data, setup, reference, seed=seed, progress=progress)
    for name, (value, error, probability) in found.items():
        typer.echo(
            f"{name:8} log evidence {value:.2f} ± {error:.2f}, probability {probability:.3f}"
        )
