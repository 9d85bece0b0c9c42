"""Checking a recording against its set-up, without imaging it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from eitbayes.arrays import Array, rms
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.inference.fit import Fit
from eitbayes.inference.verdict import judge_reference
from eitbayes.io.output import write_files
from eitbayes.parallel.resources import resources
from eitbayes.progress import Progress, silent
from eitbayes.study.inspection import Inspection
from eitbayes.study.load import Data, load_pair
from eitbayes.study.setups import SetupLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CHECK_FILES = ("check.png", "check.json")


@dataclass(frozen=True)
class Check:
    """What was understood, what was mended (`notes`), and what cannot be (`faults`)."""

    understood: dict[str, str]
    background: float  # of the best uniform body: the reference's, if there is one
    notes: list[str]
    faults: list[str]
    mesh: Mesh
    voltages: Array  # (patterns, readings) as mended, NaN where left out
    uniform: Array  # the best uniform body's

    @property
    def passed(self) -> bool:
        """Whether the readings can have come from the set-up."""
        return not self.faults

    def __repr__(self) -> str:
        lines = [f"{name + ':':13}{text}" for name, text in self.understood.items()]
        lines += [f"Note: {note}" for note in self.notes] + [
            f"Fault: {fault}" for fault in self.faults
        ]
        return "\n".join([*lines, "The check passed." if self.passed else "The check failed."])

    def plot(self) -> "Figure":
        """The body with its numbered electrodes, and the readings against the model's."""
        from eitbayes.figures.checked import readings_figure

        return readings_figure(self.mesh, self.voltages, self.uniform)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write check.png and check.json."""
        picture, facts = (Path(folder, name) for name in CHECK_FILES)
        names = ("passed", "background", "understood", "notes", "faults")
        text = json.dumps({name: getattr(self, name) for name in names}, indent=2) + "\n"
        write_files(
            {
                picture: lambda path: self.plot().savefig(path),
                facts: lambda path: path.write_text(text),
            },
            overwrite,
        )


def check(
    data: Data,
    setup: SetupLike | Mesh | None = None,
    reference: Data | None = None,
    *,
    protocol: Protocol | None = None,
    progress: Progress = silent,
) -> Check:
    """The check that `reconstruct` starts with. The arguments are the same."""
    recording, empty = load_pair(data, setup, reference, protocol)
    with resources(progress):
        found = Inspection(
            recording, empty, recording.setup.known_contacts if recording.setup else None
        )
        body = found.uniform_body()
    understood = _understood(found, body)
    notes = found.notes + [
        each.change_of_frames for each in (recording, empty) if each and each.changing
    ]
    background = float(body.body.conductivity[0, 0])
    # A leak stays a note, since the recording may yet be given a reference, or be one.
    faults = found.faults or found.geometry.faults
    if empty and not (faults or found.pairing.ratio):
        faults = judge_reference(body).causes
    faults = faults or found.range_faults(background)
    uniform = body.errors.readout.spread(body.errors.readings - body.residual)
    return Check(
        understood, background, notes, faults, found.recording.mesh, found.data.voltages, uniform
    )


def _understood(found: Inspection, body: Fit) -> dict[str, str]:
    recording, protocol, errors = found.recording, found.recording.protocol, body.errors
    sigma, contacts, _ = (each[0] for each in body.body)
    size, units, breach = rms(errors.readings), recording.units, found.data.reciprocity
    source = "reference" if found.reference else "recording"
    depth = " (conductivity times the unknown depth)" * (units == "S")
    background = f"{sigma[0]:.4g} {units}{depth}, from the {source}. Wrong units would fit as well!"
    contact = f"{np.median(contacts):.2g} ohm m{'^2' * (units == 'S/m')} (median)"
    patterns = f"{protocol.shape[0]} patterns of up to {np.abs(protocol.currents).max():.3g} A"
    if units == "relative":
        background = "not known, since the current or the gain is not"
        patterns = f"{protocol.shape[0]} patterns"
    elif found.pairing.leaks:
        background = "withheld, since current leaves the plane"
    if units == "relative" or not errors.readout.has_driven:
        contact = "not determined by these readings"
    noise, least = errors.instrument.noise.variance, (found.reference or recording).variance
    if least is not None:  # Rounding obeys reciprocity, so the estimate misses it.
        noise = np.maximum(noise, least[errors.readout.present])
    used = "the first is checked" if recording.changing else f"{recording.averaged} used"
    return {
        "BACKGROUND": background,
        "Frames": f"{recording.frames} in the file, {used}",
        "Electrodes": str(protocol.electrode_count),
        "Protocol": patterns,
        "Readings": (
            f"{found.present.sum()} of {(~protocol.missing).sum()} used, "
            f"{(protocol.driven & found.present).sum()} of them on driven electrodes; "
            f"{(~protocol.missing & ~found.present).sum()} dropped"
        ),
        "Contacts": contact,
        "Noise": f"{rms(np.sqrt(noise)) / size:.2%} of the rms reading",
        "Reciprocity": "cannot be tested" if breach is None else f"median breach {breach:.2%}",
        "Uniform fit": f"misses the {source} by {rms(body.residual) / size:.1%}",
    }
