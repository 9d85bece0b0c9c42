"""The command that plans a rig."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import eitbayes
from eitbayes.cli.arguments import Overwrite, Setup
from eitbayes.cli.console import plain_errors, progress_bar
from eitbayes.errors import InputError

commands = typer.Typer()


@commands.command()
@plain_errors()
def plan(
    setup: Setup,
    out: Annotated[Path, Option(help="Folder for the page, the maps and the best set-up.")],
    noise: Annotated[
        float | None,
        Option(
            metavar="SHARE", help="Its standard deviation, over hypot(reading, median reading)."
        ),
    ] = None,
    calibration: Annotated[
        Path | None, Option(help="The rig's shape and noise, from eitbayes calibrate.")
    ] = None,
    patterns: Annotated[int | None, Option(help="Choose the best so many pairs to drive.")] = None,
    move: Annotated[
        str | None, Option(metavar="ELECTRODES", help="Those that may move, as 1,2,5, or all.")
    ] = None,
    reach: Annotated[
        float | None, Option(help="How far they may, in m. [default: to their neighbours]")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Show what a rig could see and how best to drive it, before any recording."""
    from eitbayes.io.output import check_writable
    from eitbayes.planning.outcome import FILES, PAGE_FILE

    check_writable([out / name for name in FILES], overwrite)
    with progress_bar() as progress:
        found = eitbayes.plan(
            setup, noise, calibration=calibration, patterns=patterns, move=_electrodes(move),
            reach=reach, progress=progress,
        )  # fmt: skip
    found.save(out, overwrite)
    typer.echo(f"{found}\nReport: {out / PAGE_FILE}")


def _electrodes(text: str | None) -> Any:
    if text is None or text.lower() == "all":
        return text or []
    try:
        return [int(each) for each in text.split(",")]
    except ValueError:
        raise InputError(f"--move: expected numbers such as 1,2,5, or all, found {text}") from None
