"""Learning a rig from recordings of a uniform body, to use with any later recording."""

import json
from dataclasses import dataclass, replace
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from eitbayes.arrays import Array, rms
from eitbayes.errors import InputError, MisfitError
from eitbayes.geometry.mesh import Mesh
from eitbayes.geometry.protocol import Protocol
from eitbayes.inference.calibration import Calibrator
from eitbayes.inference.fit import Fit
from eitbayes.inference.verdict import judge
from eitbayes.io.output import write_files
from eitbayes.linalg.packed import unpack
from eitbayes.model.readout import Readout
from eitbayes.parallel.resources import resources
from eitbayes.progress import Progress, silent
from eitbayes.rig.built import Geometry, is_uneven
from eitbayes.setup.recording import Recording
from eitbayes.study.inspection import Inspection
from eitbayes.study.load import Data, load
from eitbayes.study.setups import SetupLike

FORMAT_VERSION = 1
_SAME_PLACE = 0.002  # of the width: how far two meshes of one set-up may put an electrode
_SAME_BODY = 0.05  # of the rms reading: how far two recordings of it may differ, once scaled


@dataclass(frozen=True)
class Calibration:
    """A rig as its readings show it. docs/rigs.md describes the `dataset`.

    The readings are kept, and the shape is fitted to them anew on each mesh. So a calibration
    serves any refinement, and any later release.
    """

    dataset: xr.Dataset
    source: str | None = None  # the file that it was read from

    @classmethod
    def open(cls, file: str | PathLike[str]) -> "Calibration":
        """Read a file that `save` wrote."""
        try:
            dataset = xr.load_dataset(file, engine="h5netcdf")
            found = int(dataset.attrs["calibration_version"])
        except (OSError, ValueError, KeyError) as error:
            what = "a damaged or foreign file" if Path(file).is_file() else "no such file"
            raise InputError(f"{file}: expected a calibration, found {what}") from error
        if found > FORMAT_VERSION:
            raise InputError(
                f"{file}: found format {found}, expected {FORMAT_VERSION}. Upgrade eitbayes"
            )
        return cls(dataset, str(file))

    @property
    def summary(self) -> dict[str, Any]:
        """The `recordings`, the `misfit` before and after, `notes`, and each error's `levels`."""
        return json.loads(self.dataset.attrs["summary"])

    def save(self, file: str | Path, overwrite: bool = False) -> None:
        """Write the .nc file, and its report beside it."""
        from eitbayes.report.calibration_page import render

        stored, page = calibration_files(file)
        writers = {
            stored: lambda path: self.dataset.to_netcdf(path, engine="h5netcdf"),
            page: lambda path: path.write_text(render(self.dataset), encoding="utf-8"),
        }
        write_files(writers, overwrite)

    def geometry_of(self, mesh: Mesh) -> Geometry:
        """The body that is stated as `mesh`, as it was built."""
        data = {name: each.values for name, each in self.dataset.items()}
        ours, theirs = data["stated_electrode_centres"], mesh.electrode_centres
        if ours.shape != theirs.shape or np.abs(ours - theirs).max() > _SAME_PLACE * mesh.width:
            raise InputError("calibration: it was made for a set-up with other electrodes")
        protocol = Protocol(data["currents"], data["measurements"])
        fit = _fitted(mesh, protocol, data["voltages"], float(data["background"]), data["doubtful"])
        return fit.geometry


CalibrationLike = Calibration | str | PathLike[str]


def as_calibration(given: CalibrationLike | None) -> Calibration | None:
    """Opened, if it is a file."""
    if not (given is None or isinstance(given, Calibration | str | PathLike)):
        raise InputError(f"calibration: expected a file or a Calibration, found {given!r:.60}")
    return Calibration.open(given) if isinstance(given, str | PathLike) else given


def calibration_files(file: str | Path) -> tuple[Path, Path]:
    """The calibration's own file, and its report."""
    if Path(file).suffix.lower() != ".nc":
        raise InputError(f"{file}: expected a name that ends in .nc")
    return Path(file), Path(file).with_suffix(".html")


def calibrate(
    reference: Data,
    setup: SetupLike | Mesh | None = None,
    *more: Data,
    protocol: Protocol | None = None,
    progress: Progress = silent,
) -> Calibration:
    """Fit a flat rig to a recording of its uniform body, averaged with any `more`."""
    recordings = [load(each, setup, protocol) for each in (reference, *more)]
    recording = _averaged(recordings)
    with resources(progress):
        found = Inspection(recording, None)
        if found.objections:
            raise MisfitError(" ".join(found.objections))
        voltages, background = found.pairing.voltages, found.calibrator().background
        mesh, protocol, doubtful = recording.mesh, recording.protocol, found.pairing.doubtful
        fit, before = _fitted(mesh, protocol, voltages, background, doubtful), found.uniform_body()
    if causes := fit.geometry.faults + judge(fit, found.voltages).causes:
        raise MisfitError(" ".join(["A uniform body does not fit the recording.", *causes]))
    after = before if fit.geometry.mesh is mesh else fit
    notes = found.notes + fit.geometry.notes
    if is_uneven(fit.errors.levels):
        notes.append("The body is not uniform, so its shape and the gains are less sure.")
    summary = {
        "recordings": [each.source for each in recordings],
        "misfit": [rms(each.residual) / rms(found.voltages) for each in (before, after)],
        "notes": notes,
        "levels": {**fit.errors.instrument.levels, **fit.errors.levels},
        "version": version("eitbayes"),
    }
    variables = _bodies(fit.geometry) | _by_electrode(after, recording) | {
        "voltages": (("pattern", "reading"), voltages),
        "currents": (("pattern", "electrode"), protocol.currents, {"units": "A"}),
        "measurements": (("pattern", "reading", "electrode"), protocol.weights),
        "background": background,
        "doubtful": ("electrode", doubtful),
    }  # fmt: skip
    attributes = {"calibration_version": FORMAT_VERSION, "summary": json.dumps(summary)}
    numbers = {"electrode": 1 + np.arange(len(doubtful))}
    return Calibration(xr.Dataset(variables, numbers, attributes))


def _averaged(recordings: list[Recording]) -> Recording:
    """Each is scaled to the first, since a liquid warms up or is replaced."""
    first, scaled = recordings[0], []
    for each in recordings:
        if each.changing:
            raise InputError(each.change_of_frames)
        first.require_comparable(each)
        both = ~np.isnan(first.voltages + each.voltages)
        ours, theirs = first.voltages[both], each.voltages[both]
        factor = ours @ theirs / (theirs @ theirs)
        if not (gap := rms(ours - factor * theirs) / rms(ours)) <= _SAME_BODY:
            raise MisfitError(
                f"{each.source} differs from {first.source} by {gap:.0%}, whatever its scale, so "
                "the two are not one uniform body on one rig"
            )
        scaled.append(np.ma.masked_invalid(factor * each.voltages))
    return replace(first, voltages=np.ma.mean(np.ma.stack(scaled), axis=0).filled(np.nan))


def _fitted(
    mesh: Mesh, protocol: Protocol, voltages: Array, background: float, doubtful: Array
) -> Fit:
    geometry, present = Geometry.stated(mesh, may_vary=True), ~np.isnan(voltages)
    if geometry.shape is None:
        raise InputError(
            "a calibration needs a 2D body, each of whose electrodes is one stretch of its wall"
        )
    calibrator = Calibrator(geometry, Readout(protocol, present), background, None, doubtful > 0)
    return calibrator.fit_uniform(voltages[present], with_shape=True)


def _bodies(geometry: Geometry) -> dict[str, Any]:
    variables: dict[str, Any] = {
        "depth_slope": ("axis", geometry.mesh.depth_slope, {"units": "1/m"})
    }
    for prefix, mesh in (("stated_", geometry.drawing), ("", geometry.mesh)):
        parts = {
            "wall": (("wall_edge", "end", "axis"), mesh.nodes[mesh.boundary]),
            "electrode_edges": (("edge", "end", "axis"), mesh.nodes[np.vstack(mesh.electrodes)]),
            "electrode_centres": (("electrode", "axis"), mesh.electrode_centres),
        }
        variables |= {prefix + name: (*each, {"units": "m"}) for name, each in parts.items()}
    return variables


def _by_electrode(fit: Fit, recording: Recording) -> dict[str, Any]:
    """Means over the readings that each electrode drives or senses."""
    errors, readout, protocol = fit.errors, fit.errors.readout, recording.protocol
    recorded = np.abs(recording.voltages)
    predicted = np.abs(protocol.read(unpack(fit.resistance)))
    gains, senses = [], protocol.weights != 0
    for involved in (protocol.currents[:, None] != 0, senses):
        # An electrode that was left out is judged by its own readings, and spoils no other's.
        sound = involved & readout.present[..., None]
        used = np.where(sound.any(axis=(0, 1)), sound, involved & ~np.isnan(recorded)[..., None])
        sums = [np.tensordot(np.nan_to_num(x * predicted), used) for x in (recorded, predicted)]
        gains.append(sums[0] / np.where(sums[1] > 0, sums[1], np.nan))
    heard = senses[readout.present]
    noise = np.sqrt(
        errors.instrument.noise.own @ heard / np.where(heard.any(0), heard.sum(0), np.nan)
    )
    units = recording.units
    told = units != "relative" and readout.has_driven
    contacts = fit.body.contact_impedance[0] * (1.0 if told else np.nan)
    return {
        "drive_gain": ("electrode", gains[0]),
        "sense_gain": ("electrode", gains[1]),
        "noise": ("electrode", noise / rms(errors.readings)),
        "contact_impedance": ("electrode", contacts, {"units": "ohm m" + "^2" * (units == "S/m")}),
    }
