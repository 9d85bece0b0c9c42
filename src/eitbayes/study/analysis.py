"""A recording, its prior and its fit: what every method of inference starts from."""

import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from eitbayes.forward.model import contact_impedances
from eitbayes.inference.fit import Fitter
from eitbayes.inference.quantities import Quantities
from eitbayes.inference.verdict import judge
from eitbayes.model.noise import GaussianNoise
from eitbayes.model.readout import Readout
from eitbayes.setup.prior import PriorSettings
from eitbayes.setup.recording import Recording

PriorLike = str | Mapping[str, Any]


class Analysis:
    """Finds the MAP and the error levels. The arguments are those of `reconstruct`."""

    def __init__(
        self,
        recording: Recording,
        reference: Recording | None,
        prior: PriorLike | None,
        noise: ArrayLike | None,
        contact_impedance: ArrayLike | None,
    ):
        self.started = time.monotonic()
        self.recording, self.reference = recording, reference
        mesh, setup = recording.mesh, recording.setup
        self.prior_settings = _prior_settings(recording, prior)
        self.contacts = setup.electrodes.known_contacts if setup else None
        if contact_impedance is not None:
            self.contacts = contact_impedances(contact_impedance, len(mesh.electrodes))
        self.setup = setup and setup.model_copy(update={"prior": self.prior_settings})
        files = all(Path(each.source).is_file() for each in (recording, reference) if each)
        # Whether one command could do the same.
        self.repeatable = bool(setup and files and noise is None and contact_impedance is None)
        present = recording.shared_with(reference)
        given = None if noise is None else GaussianNoise.checked(noise, present)
        self.fit = Fitter(mesh, Readout(recording.protocol, present), self.contacts, given).fit(
            recording.voltages[present],
            partial(self.prior_settings.build, mesh),
            None if reference is None else reference.voltages[present],
        )
        self.verdict = judge(self.fit, recording.voltages[present])
        relative = recording.units == "relative"
        self.quantities = Quantities(self.fit, relative, self.prior_settings.object_factor)


def _prior_settings(recording: Recording, prior: PriorLike | None) -> PriorSettings:
    """The set-up's [prior] table, with the changes that `prior` asks for."""
    table = recording.setup.prior.model_dump(exclude_unset=True) if recording.setup else {}
    changes = {"kind": prior} if isinstance(prior, str) else dict(prior or {})
    return PriorSettings.checked(table | changes, "prior")
