"""An object in the body, draw by draw."""

from typing import Any, NamedTuple

import numpy as np

from eitbayes.arrays import Array
from eitbayes.geometry.outlines import BANDS, bands

KINDS = {"resistive": -1, "conductive": 1}
INTERVAL = (0.05, 0.95)
LISTED = 0.5  # the probability from which an object is listed


class Object(NamedTuple):
    """Of the `kind` "resistive" or "conductive", and there with this `probability`."""

    kind: str
    probability: float
    centre: Array  # (draw, d) in m, NaN where the draw lacks the object
    size: Array  # (draw,) in m² or m³, 0 where the draw lacks the object
    blurred: bool = False  # the prior blurs edges, so the size is only apparent
    conductivity: Array | None = None  # (draw,), NaN where the draw lacks the object
    outline: Array | None = None  # (draws that have it, corner, 2) in m

    def summary(self) -> dict[str, Any]:
        """Its entry in summary.json. One draw alone, the MAP, gives no probability or interval."""
        sampled = len(self.size) > 1
        centre, size = self.centre[~np.isnan(self.centre[:, 0])], self.size[self.size > 0]
        entry = {
            "kind": self.kind,
            "probability": self.probability if sampled else None,
            "centre": centre.mean(axis=0),
            "centre_interval": np.quantile(centre, INTERVAL, axis=0).T if sampled else None,
            "size": size.mean(),
            "size_interval": np.quantile(size, INTERVAL) if sampled and not self.blurred else None,
            "size_is_apparent": self.blurred,
        } | dict.fromkeys(["conductivity", "conductivity_interval", *BANDS])
        if self.conductivity is not None:
            # A metal's is only bounded below, so its mean would be the prior's.
            entry["conductivity"] = np.nanmedian(self.conductivity)
            if sampled:
                entry["conductivity_interval"] = np.nanquantile(self.conductivity, INTERVAL)
        entry |= {} if self.outline is None else bands(self.outline)
        return {name: np.asarray(value).tolist() for name, value in entry.items()}
