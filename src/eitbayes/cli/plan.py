"""The command that plans a rig."""

import typer

commands = typer.Typer()
