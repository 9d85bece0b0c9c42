"""Indices of ventilation, draw by draw.

The definitions are those of the TREND consensus (Frerichs et al., Thorax 72, 83, 2017). Images are
(draw, pixel), and are rises in log resistivity.
"""

import numpy as np

from eitbayes.arrays import Array, Mask
from eitbayes.lungs.section import Section

_VENTILATED = 0.25  # of the greatest tidal change
_DELAY_AT = 0.4  # of a pixel's own tidal change


def ventilated(tidal: Array) -> Mask:
    """The functional lung region of each image (..., pixel)."""
    return tidal > _VENTILATED * tidal.max(axis=-1, keepdims=True)


def regional_delay(stages: Array) -> Array:
    """When each pixel reaches 40% of its change, as a share of the inspiration.

    `stages` are (draw, stage, pixel), evenly spaced from its start to its end.
    """
    risen = stages - stages[:, :1]
    risen = risen / np.where(risen[:, -1:] == 0, 1.0, risen[:, -1:])
    after = np.maximum(np.argmax(risen >= _DELAY_AT, axis=1, keepdims=True), 1)
    low, high = (np.take_along_axis(risen, each, axis=1) for each in (after - 1, after))
    between = (_DELAY_AT - low) / np.where(high > low, high - low, 1.0)
    return (after - 1 + between)[:, 0] / (stages.shape[1] - 1)


def indices(
    section: Section, lung: Mask, tidal: Array, expired: Array, delay: Array
) -> dict[str, Array]:
    """Each index (draw,), for a `lung` region (pixel,) that all draws and recordings share.

    Shares and the centre are of the whole section, where a fall in resistivity is no ventilation.
    """
    air = np.maximum(tidal, 0)
    air /= np.maximum(air.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    right, front, own = air @ section.on_right, air @ (section.depth < 0.5), tidal[:, lung]
    spread = np.abs(own - np.median(own, axis=1, keepdims=True))
    filling = ventilated(tidal.mean(axis=0))
    return {
        "right_share": right,
        "left_share": 1 - right,
        "front_share": front,
        "back_share": 1 - front,
        "centre_of_ventilation": air @ section.depth,
        "inhomogeneity": spread.sum(axis=1) / own.sum(axis=1),
        "ventilated_area": ventilated(tidal).mean(axis=1),
        "delay_spread": delay[:, filling].std(axis=1),
        "tidal_change": own.mean(axis=1),
        "end_expiratory_level": expired[:, lung].mean(axis=1),
    }
