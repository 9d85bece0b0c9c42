"""The command that simulates readings."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from eitbayes.cli.arguments import Overwrite, Seed, Setup
from eitbayes.cli.console import plain_errors

commands = typer.Typer()


@commands.command()
@plain_errors()
def simulate(
    phantom: Annotated[Path, Argument(help="A TOML file with a background and shapes.")],
    setup: Setup,
    out: Annotated[Path, Option(help="The .npz file for the readings.")],
    reference: Annotated[Path | None, Option(help="One for the background alone, too.")] = None,
    noise: Annotated[
        float, Option(help="Its standard deviation, as a share of each reading.")
    ] = 0.005,
    gain_error: Annotated[float, Option(help="That of each channel's and pattern's gain.")] = 0.0,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Compute the noisy readings of a phantom, on a finer mesh than run uses."""
    from eitbayes.study.simulate import simulate_to_files

    files = [out, *([reference] if reference else [])]
    simulate_to_files(
        files, overwrite, phantom, setup, noise=noise, gain_error=gain_error, seed=seed
    )
    typer.echo("Wrote " + " and ".join(map(str, files)))
