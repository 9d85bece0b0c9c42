"""The command that simulates readings."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from eitbayes.cli.arguments import Overwrite, Seed, Setup
from eitbayes.cli.console import INTERRUPTED, plain_errors, progress_bar
from eitbayes.errors import InputError

commands = typer.Typer()


@commands.command()
@plain_errors()
def simulate(
    setup: Setup,
    out: Annotated[Path, Option(help="The .npz file for the readings, or with --count a .h5.")],
    phantom: Annotated[
        Path | None, Argument(help="A TOML file with a background and shapes.")
    ] = None,
    reference: Annotated[Path | None, Option(help="One for the background alone, too.")] = None,
    noise: Annotated[
        float, Option(help="Its standard deviation, as a share of each reading.")
    ] = 0.005,
    gain_error: Annotated[
        float | None,
        Option(help="That of each channel's and pattern's gain. [default: 0; with --count, 0.01]"),
    ] = None,
    frequency: Annotated[
        float | None, Option(help="In Hz, for a phantom with permittivity. [default: its own]")
    ] = None,
    count: Annotated[
        int | None, Option(help="So many frames with their truths, each on a rig of its own.")
    ] = None,
    prior: Annotated[
        str | None, Option(help="Draw the bodies from it, with no phantom. [default: the set-up's]")
    ] = None,
    shape_error: Annotated[
        float | None, Option(help="A factor on how far each rig is from its drawing. [default: 1]")
    ] = None,
    pixels: Annotated[
        int | None, Option(help="Along each side of the truths. [default: 64; 32 in 3D]")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler. [default: this machine]")
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    resume: Annotated[
        bool, Option("--resume", help="Go on with a --count that was stopped.")
    ] = False,
) -> None:
    """Compute noisy readings of a phantom, or of many bodies, on a finer mesh than run uses."""
    errors = _given(noise=noise, gain_error=gain_error, seed=seed)
    of_batches = _given(prior=prior, shape_error=shape_error, pixels=pixels, scheduler=scheduler)
    files = [out, *([reference] if reference else [])]
    if count is not None:
        if reference or frequency:
            raise InputError("--count takes no --frequency, and writes the references into --out")
        _write_batches(out, overwrite, resume, setup, count, bodies=phantom, **errors, **of_batches)
    elif of_batches or resume:
        raise InputError(f"--{next(iter(of_batches), 'resume').replace('_', '-')} needs --count")
    elif phantom is None:
        raise InputError("expected a phantom file, or --count for bodies from a prior")
    else:
        from eitbayes.study.simulate import simulate_to_files

        simulate_to_files(files, overwrite, phantom, setup, frequency=frequency, **errors)
    typer.echo("Wrote " + " and ".join(map(str, files)))


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _write_batches(
    out: Path, overwrite: bool, resume: bool, setup: str, count: int, **options: Any
) -> None:
    from eitbayes.io.batch_file import check_destination
    from eitbayes.study.batches import simulate_batches

    check_destination(out, overwrite, resume)
    try:
        with progress_bar() as progress:
            simulate_batches(setup, count, progress=progress, **options).save(
                out, overwrite, resume
            )
    except KeyboardInterrupt:
        typer.echo("Stopped. To go on, run the same command with --resume.", err=True)
        raise typer.Exit(INTERRUPTED) from None
