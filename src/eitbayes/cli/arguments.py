"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Setup = Annotated[
    str, Option(metavar="NAME|FILE", help="kit4, ktc2023, act5 or a TOML set-up file.")
]
Data = Annotated[Path, Argument(help="The recording: a file, FILE:VARIABLE, or a Sciospec folder.")]
Reference = Annotated[Path | None, Option(help="A recording of the uniform body.")]
Prior = Annotated[
    str | None,
    Option(
        help="auto, inclusions, layers, smooth, rough, diffuse, edges, anomaly, uniform or "
        "positive. [default: the set-up's, or auto]"
    ),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is already there.")]
Anyway = Annotated[
    bool, Option("--anyway", help="Show a result that is no answer, marked as such.")
]
Seed = Annotated[int, Option(help="Fixes the random numbers.")]
