"""The set-ups of the public tanks, by name."""

import math
from pathlib import Path
from typing import Any

from eitbayes.errors import InputError
from eitbayes.setup.schema import Setup

_KIT4_DRIVES = [(k + 1, (k + step) % 16 + 1) for step in (1, 2, 3, 4) for k in range(16)]
_KIT4_DRIVES += [(k, 1) for k in range(2, 17)]

# The centres of ACT5's plates, in steps of 4.25 cm: an end, three rings of eight, the other end.
_ACT5_END = [(1, 1), (-1, 1), (-1, -1), (1, -1)]
_ACT5_RING = [(1, 2), (-1, 2), (-2, 1), (-2, -1), (-1, -2), (1, -2), (2, -1), (2, 1)]
_ACT5_PLATES = [
    [0.0425 * x, 0.0425 * y, 0.0425 * z]
    for y in (-3, -2, 0, 2, 3)
    for x, z in (_ACT5_END if abs(y) == 3 else _ACT5_RING)
]

BUILT_IN: dict[str, dict[str, Any]] = {
    "kit4": {
        "body": {"shape": "disc", "radius": 0.14, "depth": 0.07},
        "electrodes": {"count": 16, "width": 0.025, "first_angle": 90, "direction": "clockwise"},
        "protocol": {"drive": _KIT4_DRIVES, "current": math.sqrt(2) * 1e-3, "driven": "kept"},
    },
    "act5": {
        "body": {"shape": "box", "size": [0.17, 0.255, 0.17]},
        "electrodes": {"count": 32, "width": 0.08, "positions": _ACT5_PLATES},
        "data": {"frames": "all"},
    },
    "ktc2023": {
        "body": {"shape": "disc", "radius": 0.115, "depth": "unknown"},
        "electrodes": {
            "count": 32,
            "width": 0.115 * math.pi / 32,
            "first_angle": 90,
            "direction": "anticlockwise",
        },
    },
}


def find_setup(name: str | Path) -> Setup:
    """A built-in set-up, or the one in a TOML file."""
    if isinstance(name, str) and name.lower() in BUILT_IN:
        return Setup.checked(BUILT_IN[name.lower()], name)
    if not Path(name).exists():
        raise InputError(
            f"set-up {name}: no such file. Expected a TOML file or one of {', '.join(BUILT_IN)}"
        )
    return Setup.read(Path(name))
