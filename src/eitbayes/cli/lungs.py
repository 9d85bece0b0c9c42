"""The command for chests."""

import typer

commands = typer.Typer()
