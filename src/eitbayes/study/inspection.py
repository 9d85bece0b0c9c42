"""The check that every analysis starts with."""

import math
from dataclasses import replace

import numpy as np

from eitbayes.arrays import Array, Mask
from eitbayes.errors import InputError
from eitbayes.geometry.grid import PROBES_ACROSS, Grid
from eitbayes.inference.as_built import as_built
from eitbayes.inference.calibration import Calibrator
from eitbayes.inference.fit import Fit
from eitbayes.inference.quantities import Quantities
from eitbayes.model.readout import Readout
from eitbayes.priors.settings import PriorSettings
from eitbayes.rig.built import Geometry, is_uneven
from eitbayes.rig.model_errors import NETWORK
from eitbayes.screening.reference import Pairing, enter_as_ratio, is_subtracted, pair, unpaired
from eitbayes.screening.rivals import log_change
from eitbayes.screening.screen import Screening, screen
from eitbayes.screening.uniform_body import uniform_resistances
from eitbayes.setup.recording import Recording
from eitbayes.setup.source import Source

# A reference is looked into if a uniform body misses it by more than both of these.
_UNIFORM, _NOISE_EXPLAINS = 0.02, 4.0  # a median loss, and times the breach of reciprocity
# Log contrasts: of most of a tank that the model fits, and of a plain object. Then a share.
_EVEN, _PLAIN, _GONE = 0.2, 0.7, 0.35
_DISTORTION = (0.05, 0.12)  # of a change that is measured as a ratio


class Inspection:
    """Screens a recording and its reference, and prepares the readings to fit.

    `notes` say what was mended. If there are `faults`, the readings cannot come from the set-up.
    Stated noise belongs to the readings `as_stated`: none is then left out or rescaled unasked.
    Readings that another forward map explains are `trusted`: nothing here can judge them.
    A `geometry` that is given comes from a calibration, and is not fitted again.
    Without a reference, the `log_change` to another frame of a series may be given as `change`.
    """

    def __init__(
        self, recording: Recording, reference: Recording | None,
        contacts: Array | None = None, as_stated: bool = False, trusted: bool = False,
        geometry: Geometry | None = None, change: Array | None = None,
    ):  # fmt: skip
        self.contacts, self._as_stated, self._trusted = contacts, as_stated, trusted
        if reference is not None:
            recording.require_comparable(reference)
            change = log_change(recording.voltages, reference.voltages)
        self._change, self._patchy = change, False
        mode = recording.setup.reference.mode if recording.setup else None
        self.geometry = geometry or Geometry.stated(recording.mesh, may_vary=not as_stated)
        self._inspect(recording, reference, mode or ("subtraction" if as_stated else None))
        free = recording.mesh.dimension == 3 and not as_stated and mode != "subtraction"
        if reference and free and not self.faults and _is_uneven(self._uniform_source):
            self._fit_body(reference)

    def _inspect(self, recording: Recording, reference: Recording | None, mode: str | None) -> None:
        """On the mesh of the present `geometry`, which a sound reference may first correct."""
        mesh, setup = self.geometry.mesh, recording.setup
        self.recording = recording = replace(recording, mesh=mesh)
        self.reference = reference = reference and replace(reference, mesh=mesh)
        self._resistances = uniform_resistances(mesh, self.geometry.solver)
        self.data = self._screen(recording, setup.data if setup else Source())
        self.notes, self.faults = list(self.data.notes), list(self.data.faults)
        self._uniform_source = self.data
        if self._trusted:
            voltages = np.where(np.isnan(self.data.voltages), np.nan, recording.voltages)
            self.pairing = Pairing(voltages, None, np.zeros(len(recording.mesh.electrodes), bool))
            self.notes, self.faults = list(recording.warnings), []
        elif reference is None:
            self.pairing = unpaired(self.data)
        else:
            source = setup.reference_source if setup else Source()
            empty = self._screen(reference, source)
            self.pairing = pair(self.data, empty, mode)
            if self._fit_shape(empty):
                self._inspect(recording, reference, mode)
                return
            self._pair_with(empty, mode)
        self.notes += self.pairing.notes
        self.present = ~np.isnan(self.pairing.voltages)
        self.units = "relative" if self.pairing.ratio or self.pairing.leaks else recording.units

    @property
    def voltages(self) -> Array:
        """The readings that are `present`, as mended, in V."""
        return self.pairing.voltages[self.present]

    @property
    def reference_voltages(self) -> Array | None:
        """The same of the reference."""
        return None if self.pairing.reference is None else self.pairing.reference[self.present]

    @property
    def objections(self) -> list[str]:
        """Why there can be no image, whatever the prior."""
        return self.faults or (
            self.pairing.notes if self.pairing.leaks and not self.reference else []
        )

    def calibrator(self) -> Calibrator:
        """For the readings that are `present`."""
        known = [
            each.variance
            for each in (self.recording, self.reference)
            if each and each.variance is not None
        ]
        # A ratio rescales the readings, so their scatter as recorded no longer applies.
        least = np.sum(known, axis=0)[self.present] if known and not self.pairing.ratio else 0.0
        # A ratio hides the wrong geometry, but not its wrong sensitivities.
        least_share, most_share = _DISTORTION
        share = (
            min(least_share + self._uniform_source.unevenness, most_share)
            if self.pairing.ratio
            else 0.0
        )
        calibrator = self._calibrator(self._uniform_source, self.present, self.geometry)
        return replace(calibrator, least_variance=least, distortion=share)

    def uniform_body(self) -> Fit:
        """The best uniform body for the reference or, if there is none, for the recording."""
        voltages = self._uniform_source.voltages
        return self._calibrator(self._uniform_source, ~np.isnan(voltages)).fit_uniform(
            voltages[~np.isnan(voltages)]
        )

    def range_faults(self, background: float) -> list[str]:
        """Wrong units fit perfectly, so only the set-up's `conductivity_range` can catch them."""
        limits = self.recording.setup and self.recording.setup.body.conductivity_range
        if not limits or self.recording.units == "relative" or limits[0] <= background <= limits[1]:
            return []
        return [
            f"The background fits as {background:.3g} {self.recording.units}, outside "
            f"conductivity_range = {list(limits)}. "
            "Check the depth, the current, and units and gain under [data]."
        ]

    def _screen(self, recording: Recording, source: Source) -> Screening:
        count = recording.protocol.electrode_count
        named = [*source.exclude, *([] if isinstance(source.keep, str) else source.keep)]
        if max(named, default=0) > count:
            raise InputError(f"exclude, keep: expected electrodes from 1 to {count}")
        keep = "all" if self._as_stated else source.keep
        return screen(recording, self._resistances, source.exclude, keep, self._change)

    def _fit_shape(self, empty: Screening) -> bool:
        """Fit a flat body's shape to its reference, once. Whether that gave another mesh."""
        before, present = self.geometry, ~np.isnan(empty.voltages)
        unsound = self.faults or empty.faults or self.pairing.faults or self.pairing.leaks
        if unsound or not before.is_unfitted:
            return False
        calibrator = self._calibrator(empty, present, before)
        fit = calibrator.fit_uniform(empty.voltages[present], with_shape=True)
        self.geometry, levels = fit.geometry, fit.errors.levels
        # Patches point to an object only on a rig that needs no other error beyond the least.
        self._patchy = is_uneven(levels) and math.isclose(levels[NETWORK.name], NETWORK.level.least)
        return self.geometry.mesh is not before.mesh

    def _fit_body(self, reference: Recording) -> None:
        if (mesh := as_built(self._uniform_source)) is None:
            return
        stated, before = reference.mesh, self._uniform_source.unevenness
        # As a ratio: readings tell a shape, but not the size that sets absolute values.
        self.geometry = Geometry.stated(mesh, may_vary=False)
        self._inspect(self.recording, reference, "ratio")
        factor = mesh.width / stated.width
        widened = stated.centre + (stated.electrode_centres - stated.centre) * [factor, factor, 1]
        slid = np.linalg.norm(mesh.electrode_centres - widened, axis=1).max()
        self.notes.append(
            f"The reference shows a body {factor:.2f} times as wide as stated, with electrodes up "
            f"to {1000 * slid:.0f} mm from their places. That body is modelled, which cuts the "
            f"misfit from {before:.1%} to {self._uniform_source.unevenness:.1%}."
        )

    def _pair_with(self, empty: Screening, mode: str | None) -> None:
        self._uniform_source = empty
        self.notes += [
            f"In the reference: {note}" for note in empty.notes if note not in self.notes
        ]
        if not empty.faults and is_subtracted(self.recording.voltages, empty.recording.voltages):
            self.faults = [
                "The readings look like differences from which the reference is already "
                "subtracted. Expected the readings themselves."
            ]
        elif empty.faults and not self.faults:
            self.faults = [
                f"The reference does not belong to this set-up. {each}" for each in empty.faults
            ]
        self.faults = self.faults or self.pairing.faults
        if not (self.faults or mode or self.pairing.leaks):
            self._look_into(empty)

    def _look_into(self, empty: Screening) -> None:
        """A reference that holds an object which the recording lacks would show it as a ghost."""
        if not (self._patchy or _is_uneven(empty)):
            return
        theirs, objects = self._image(empty)
        # Where the model is poor, as on a chest, the image is uneven throughout and proves nothing.
        if not objects or np.median(np.abs(theirs)) > _EVEN:
            return
        ours, own_objects = self._image(self.data)
        probes = Grid(self.recording.mesh.coarse, PROBES_ACROSS).points
        places = [np.linalg.norm(probes - centre, axis=1).argmin() for centre in objects]
        # Where the recording has an object of its own, it may only hide the reference's.
        gone = [
            probes[at]
            for at in places
            if abs(theirs[at]) > _PLAIN and abs(ours[at] / theirs[at]) < _GONE
        ]
        if gone and own_objects:
            self.faults.append(
                "The reference does not belong: it holds an object near "
                f"({', '.join(f'{each:.2g}' for each in gone[0])}) m that the recording lacks. "
                "If that is meant, write "
                'mode = "ratio" under [reference].'
            )
            self.pairing.notes.clear()
            return
        if gone:
            self.notes.append(
                "The reference holds objects and the recording none, so the two may be exchanged. "
                "If not, the image shows what the objects' removal changed."
            )
        if not self.pairing.ratio and _is_uneven(empty):
            enter_as_ratio(self.pairing, empty.compared())

    def _image(self, found: Screening) -> tuple[Array, list[Array]]:
        """One recording's own MAP: its log contrast at the probes, and its objects' centres."""
        # Both recordings get the same readings, so that the model's faults show alike in both.
        settings, present = PriorSettings(), ~np.isnan(self.pairing.voltages)
        fit = self._calibrator(found, present).fit(found.voltages[present], settings.build)
        quantities = Quantities(fit.posterior.predictor, True, settings.object_factor)
        values = quantities.of(fit.mode[None])
        return np.log(values["conductivity_at_probes"][0]), [
            each.centre[0] for each in quantities.objects(values)
        ]

    def _calibrator(
        self, found: Screening, present: Mask, geometry: Geometry | None = None
    ) -> Calibrator:
        """Unless a `geometry` is given, the body is taken to be exactly as its mesh."""
        geometry = geometry or replace(self.geometry, shape=None, mean=None, root=None)
        readout, background = (
            Readout(self.recording.protocol, present),
            1 / abs(found.compared().scale),
        )
        return Calibrator(
            geometry, readout, background, self.contacts,
            self.pairing.doubtful,
        )  # fmt: skip


def _is_uneven(found: Screening) -> bool:
    return found.unevenness > max(_UNIFORM, _NOISE_EXPLAINS * (found.reciprocity or 0.0))
