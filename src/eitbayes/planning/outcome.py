"""A finished plan, and its files."""

import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from eitbayes.arrays import Array
from eitbayes.geometry.mesh import Mesh
from eitbayes.io.output import write_files
from eitbayes.setup.schema import Setup

MAPS_FILE, PAGE_FILE, SUMMARY_FILE, SETUP_FILE = FILES = (
    "plan.npz", "plan.html", "plan.json", "best-setup.toml",
)  # fmt: skip


@dataclass(frozen=True)
class Plan:
    """What a rig could see, and how best to drive it. docs/planning.md describes each part."""

    images: dict[str, Array]  # the maps and their axes, as in plan.npz
    summary: dict[str, Any]  # as in plan.json
    best_setup: Setup
    mesh: Mesh
    pictures: dict[str, Array]  # the maps as the page shows them, which for a 3D body is in slices

    def save(self, folder: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the maps, the page, the summary and the best set-up."""
        from eitbayes.planning.plan_page import render

        texts = {
            PAGE_FILE: render(self),
            SUMMARY_FILE: json.dumps(self.summary, indent=1),
            SETUP_FILE: self.best_setup.to_toml(),
        }
        writers: dict[Path, Any] = {
            Path(folder, name): lambda path, text=text: path.write_text(text, encoding="utf-8")
            for name, text in texts.items()
        }
        images: dict[str, Any] = self.images
        writers[Path(folder, MAPS_FILE)] = lambda path: np.savez_compressed(path, **images)
        write_files(writers, overwrite)

    @property
    def findings(self) -> list[str]:
        """The main results, as sentences."""
        summary, shape = self.summary, "disc" if self.mesh.dimension == 2 else "ball"
        radii = {key: _length(each) for key, each in summary["detectable_radius"].items()}
        found = [
            f"An insulating {shape} is listed nine times in ten from a radius of {radii['centre']} "
            f"at the centre. Over the body, the median is {radii['median']}."
        ]
        own, best = summary["stated"], summary["best"]
        if best == own:
            found.append("No standard protocol tells more than the stated one.")
        else:
            found.append(
                f"Best: {best['name']}, with {best['information']:.0f} bits against the stated "
                f"{own['information']:.0f}. Its intervals are {_wide(best, own)}."
            )
        if adjacent := summary["as_many_adjacent"]:
            found.append(f"Beside those of {adjacent['name']}, they are {_wide(best, adjacent)}.")
        return found

    def __str__(self) -> str:
        return "\n".join([*(f"Note: {each}" for each in self.summary["notes"]), *self.findings])


def _length(metres: float | None) -> str:
    return "more than the body's" if metres is None else f"{float(f'{1e3 * metres:.2g}'):g} mm"


def _wide(one: dict[str, Any], other: dict[str, Any]) -> str:
    return f"{one['uncertainty'] / other['uncertainty']:.2f} times as wide"
