"""Finding a set-up: those of the public tanks by name, and others in their files."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eitbayes.arrays import Array
from eitbayes.errors import InputError
from eitbayes.setup.schema import ProtocolSettings, Setup
from eitbayes.toml_table import Table

_PLACING_KEYS = {"positions", "angles", "first_angle", "direction", "tags"}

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


class _Unchecked(Table):
    model_config = Table.model_config | {"extra": "allow"}


def find_setup(name: str | Path, positions: Array | None = None) -> Setup:
    """A built-in set-up, or the one in a TOML file. See `with_positions`."""
    if isinstance(name, str) and name.lower() in BUILT_IN:
        return Setup.checked(BUILT_IN[name.lower()], name)
    if not (path := Path(name)).exists():
        raise InputError(
            f"set-up {name}: no such file. Expected a TOML file or one of {', '.join(BUILT_IN)}"
        )
    tables = with_positions(_Unchecked.read(path).model_dump(), positions)
    return Setup.checked(tables, str(path), path.parent)


def with_positions(tables: Mapping[str, Any], positions: Array | None) -> Mapping[str, Any]:
    """A set-up's tables, completed with the electrodes' `positions` (L, d) from a recording.

    They place electrodes that the set-up does not, and are the corners of a polygon without any.
    """
    if positions is None:
        return tables
    tables = {str(name).lower(): each for name, each in tables.items()}
    body, electrodes = tables.get("body"), tables.get("electrodes", {})
    if not (isinstance(body, dict) and isinstance(electrodes, dict)):
        return tables
    stated = {str(key).lower(): str(each).lower() for key, each in (body | electrodes).items()}
    if stated.get("shape") == "polygon" and "corners" not in stated:
        tables["body"] = body | {"corners": positions[:, :2]}
    if stated.get("shape") != "mesh" and not stated.keys() & _PLACING_KEYS:
        count = {} if "count" in stated else {"count": len(positions)}
        tables["electrodes"] = electrodes | count | {"positions": positions}
    return tables


def is_built_in(protocol: ProtocolSettings) -> bool:
    """Whether this [protocol] table is a built-in set-up's."""
    return any(protocol == find_setup(name).protocol for name in BUILT_IN)
