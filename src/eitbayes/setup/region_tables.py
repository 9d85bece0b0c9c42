"""The [regions], [phase] and [series] tables."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, Field

from eitbayes.arrays import Array, Mask
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.region import Region
from eitbayes.setup.source import Span
from eitbayes.toml_table import Number, Positive, Table

WHOLE = "all"
_MOST_REGIONS = 64
_SIDES = {"top": (0, 1), "bottom": (0, -1), "left": (-1, 0), "right": (1, 0)}
_SPLITS = {
    "halves": list(_SIDES),
    "quadrants": [f"{up} {across}" for up in ("top", "bottom") for across in ("left", "right")],
}


def _plain_name(name: str) -> str:
    # A spreadsheet would take a name that starts with a sign for a formula.
    if name == WHOLE or not re.fullmatch(r"\w[\w .-]{0,59}", name):
        raise ValueError(f'expected a name of letters, digits and spaces other than "{WHOLE}"')
    return name


Regions = Annotated[
    dict[Annotated[str, AfterValidator(_plain_name)], Region | str], Field(max_length=_MOST_REGIONS)
]


class Phase(Table):
    """[phase]: how a ratio of conductivities gives the fraction of an insulating phase."""

    rule: Literal["maxwell", "maxwell spheres", "area"] = "maxwell"
    threshold: Annotated[Number, Field(gt=0, lt=1)] = 0.5


class SeriesSettings(Table):
    """[series]"""

    rate: Positive | None = None  # frames a second
    drift: Annotated[Number, Field(ge=0, le=0.2)] = 0.0
    tidal: tuple[Span, Span] | None = None


def memberships(regions: Mapping[str, Region | str], mesh: Mesh, points: Array) -> dict[str, Mask]:
    """Which points (P, d) lie in each region, by name, starting with the whole body."""
    found = {WHOLE: np.ones(len(points), dtype=bool)}
    for name, region in regions.items():
        if isinstance(region, Region):
            found[name] = region.contains(points)
        elif (split := _SPLITS.get(region.strip().lower())) is None:
            found[name] = _on_sides(name, region, mesh, points)
        else:
            for part in split:
                words = " ".join(mesh.sides.get(word, word) for word in part.split())
                found[f"{name} {words}"] = _on_sides(name, words, mesh, points)
    if empty := [name for name, inside in found.items() if not inside.any()]:
        raise InputError(f"regions.{empty[0]}: it lies outside the body, or is too small")
    return found


def _on_sides(name: str, words: str, mesh: Mesh, points: Array) -> Mask:
    """The user's names for the sides come before the picture's."""
    sides = _SIDES | {own.lower(): _SIDES[side] for side, own in mesh.sides.items()}
    pattern = "|".join(map(re.escape, sorted(sides, key=len, reverse=True)))
    if not re.fullmatch(rf"(\s*({pattern})){{1,2}}\s*", words.lower()):
        raise InputError(
            f"regions.{name}: expected a shape, halves, quadrants, or one or two of "
            f"{', '.join(sides)}; found {words!r}"
        )
    offsets = (points - mesh.centre)[:, :2]
    return np.all(
        [offsets @ sides[word] > 0 for word in re.findall(pattern, words.lower())], axis=0
    )
