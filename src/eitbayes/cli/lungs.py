"""The command for chests."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from eitbayes.cli.arguments import Overwrite, Seed, Setup
from eitbayes.cli.console import plain_errors, progress_bar

commands = typer.Typer()


@commands.command()
@plain_errors()
def lungs(
    recordings: Annotated[
        list[Path], Argument(help="Of one chest. All but the first are compared with it.")
    ],
    setup: Setup,
    out: Annotated[Path, Option(help="Folder for report.html, summary.json and images.npz.")],
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Find breaths, the pulse and indices of ventilation, with intervals. For research only."""
    from eitbayes.io.output import check_writable
    from eitbayes.lungs.ventilation import FILES, analyse

    check_writable([out / name for name in FILES], overwrite)
    with progress_bar() as progress:
        found = analyse(recordings[0], setup, *recordings[1:], seed=seed, progress=progress)
        found.save(out, overwrite)
    typer.echo(f"{found}\nReport: {out / FILES[1]}")
