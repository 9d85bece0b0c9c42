"""From recordings of one chest to its images and indices. It reads only a series' public draws."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from eitbayes.arrays import Array, Indices, Mask
from eitbayes.errors import MisfitError
from eitbayes.io.output import write_files
from eitbayes.lungs.indices import indices, regional_delay, ventilated
from eitbayes.lungs.rhythms import Breaths, Pulse, find_pulse
from eitbayes.lungs.section import Section
from eitbayes.progress import Progress, Status, silent
from eitbayes.results.regions import statistics
from eitbayes.study.result import SeriesResult
from eitbayes.study.series import series
from eitbayes.study.setups import SetupLike

FILES = ("summary.json", "report.html", "images.npz")
RESEARCH = "For research only. It is not a medical device, and must not guide treatment."
_COARSE = 12  # pixels across, in which the pulse is sought
_LONGEST_SEARCH = 20_000  # frames


@dataclass(frozen=True)
class Lungs:
    """`images` are (recording, row, column), and `draws` of each index (recording, draw)."""

    series: SeriesResult
    summary: dict[str, Any]
    images: dict[str, Array]
    draws: dict[str, Array]
    breaths: list[Breaths]

    def __repr__(self) -> str:
        from eitbayes.lungs.lungs_page import plain_summary

        return plain_summary(self.summary)

    def page(self) -> str:
        """The report's HTML."""
        from eitbayes.lungs.lungs_page import render

        return render(self)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write summary.json, report.html and images.npz."""
        summary, report, images = (Path(folder, name) for name in FILES)
        text, arrays = (
            json.dumps(self.summary, indent=2, allow_nan=False),
            dict[str, Any](self.images),
        )
        writers = {
            summary: lambda path: path.write_text(text + "\n", encoding="utf-8"),
            report: lambda path: path.write_text(self.page(), encoding="utf-8"),
            images: lambda path: np.savez_compressed(path, **arrays),
        }
        write_files(writers, overwrite)


def analyse(
    recording: Any, setup: SetupLike, *more: str | Path, seed: int = 0, progress: Progress = silent
) -> Lungs:
    """A recording as for `eb.series`. Any `more` files of the same subject are compared with it."""
    data = [recording, *more] if more else recording
    result = series(data, setup, prior="smooth", seed=seed, progress=progress)
    progress(Status("Finding the breaths"))
    return describe(result)


def describe(result: SeriesResult) -> Lungs:
    """Of a series of a chest, each of whose `parts` is one recording."""
    result.require_answer()
    section, notes = Section(result.mesh), list(result.summary["warnings"])
    if section.is_assumed:
        notes.append(
            "The set-up does not name both the front and the right, so what it leaves open is "
            "taken as in a scan: front at the top, right on the left. To say so, give sides "
            "under [body]."
        )
    if not result.settings["rate"]:
        notes.append(
            "There are no rates and no pulse without rate under [series], in frames a second."
        )
    entries, breaths, sums = [], [], []
    for name, numbers in result.parts:
        rows = numbers - result.numbers[0]
        if result.frames.answered[rows].sum() < 2:
            raise MisfitError(f"{name}: fewer than two of its frames have an answer")
        own = Breaths.of(
            np.where(result.frames.answered[rows], result.frames.waveform[rows], np.nan)
        )
        pulse = _pulse(result, numbers, own)
        weights = np.zeros((len(breathing := own.weights()) + 1, len(result.numbers)))
        weights[:-1, rows] = breathing
        if pulse:
            weights[-1, rows[: len(pulse.weights)]] = pulse.weights
        if not len(own.places):
            notes.append(f"{name} holds no whole breath, so its fullest and emptiest frames serve.")
        sums.append(result.log_sums(section.points, weights)[0])
        breaths.append(own)
        entries.append(
            {
                "name": name,
                "frames": len(rows),
                "breaths": len(own.places),
                "breathing_rate": own.rate(result.time[rows]) if result.settings["rate"] else None,
                "heart_rate": pulse and pulse.rate,
            }
        )
    # Recordings are compared draw by draw, so the errors that they share cancel.
    sums = [each[: min(map(len, sums))] for each in sums]
    lung = np.asarray(np.any([ventilated(each[:, 0].mean(axis=0)) for each in sums], axis=0))
    delays = [regional_delay(each[:, 2:-1]) for each in sums]
    found = [indices(section, lung, x[:, 0], x[:, 1], d) for x, d in zip(sums, delays, strict=True)]
    for entry, own_indices in zip(entries, found, strict=True):
        entry |= {name: _interval(each) for name, each in own_indices.items()}
        if entry is not entries[0]:
            entry["change"] = {x: _interval(own_indices[x] - found[0][x]) for x in own_indices}
    pictures = [
        _images(section, lung, each, delay, entry["heart_rate"] is not None)
        for each, delay, entry in zip(sums, delays, entries, strict=True)
    ]
    summary = {"recordings": entries, "warnings": notes, "purpose": RESEARCH}
    summary |= {name: result.settings[name] for name in ("seed", "version")}
    images, draws = (
        {x: np.array([each[x] for each in part]) for x in part[0]} for part in (pictures, found)
    )
    return Lungs(result, summary, images, draws, breaths)


def _pulse(result: SeriesResult, numbers: Indices, breaths: Breaths) -> Pulse | None:
    if not result.settings["rate"]:
        return None
    numbers = numbers[:_LONGEST_SEARCH]
    changes = result.at(Section(result.mesh, _COARSE).points, numbers)["change"]
    step = np.median(np.diff(result.time[numbers - result.numbers[0]]))
    return find_pulse(changes, Breaths.of(breaths.waveform[: len(numbers)]), float(1 / step))


def _interval(draws: Array) -> dict[str, Any]:
    return {"median": float(np.median(draws)), "interval": statistics(draws)[1:].tolist()}


def _images(
    section: Section, lung: Mask, sums: Array, delay: Array, beats: bool
) -> dict[str, Array]:
    tidal, cardiac = sums[:, 0], sums[:, -1]
    # In systole the heart, in the front half and outside the lungs, empties of conductive blood.
    heart = cardiac.mean(axis=0) * np.where(lung | (section.depth > 0.5), 0.5, 1.0)
    cardiac = cardiac * (np.sign(heart[np.abs(heart).argmax()]) if beats else np.nan)
    delay = np.where(ventilated(tidal.mean(axis=0)), delay, np.nan)
    images = {"lung_probability": ventilated(tidal).mean(axis=0), "lung_region": 1.0 * lung}
    for name, draws in {"tidal": tidal, "cardiac": cardiac, "delay": delay}.items():
        keys = name, f"{name}_lower", f"{name}_upper"
        images |= zip(keys, statistics(draws.T).T, strict=True)
    return {name: section.image(each) for name, each in images.items()}
