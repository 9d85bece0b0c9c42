"""Images in formats that other tools open."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eitbayes.errors import InputError
from eitbayes.geometry.outlines import BANDS, CORNERS
from eitbayes.io.meshes import SIMPLICES
from eitbayes.results.record import Record
from eitbayes.results.series_record import SeriesRecord
from eitbayes.results.stored import Stored

Writer = Callable[[Path, Any, int | None], None]

_IN_UNITS = {"mean", "sd", "lower", "upper", "map", "mcse"}


def write_npz(path: Path, record: Record | SeriesRecord, pixels: int | None) -> None:
    """One array for each image, and for each column of the table of objects."""
    with path.open("wb") as file:
        np.savez_compressed(file, **_arrays(record, pixels))


def write_matlab(path: Path, record: Record | SeriesRecord, pixels: int | None) -> None:
    """The same, as variables."""
    from scipy.io import savemat

    savemat(path, _arrays(record, pixels), appendmat=False, do_compression=True)


def write_csv(path: Path, record: Record, pixels: int | None) -> None:
    """One row for each pixel in the body, and one column for each image."""
    images = record.images(pixels, unconverged=True)
    names = "xyz"[: record.mesh.dimension]
    places = np.meshgrid(*(images.pop(name) for name in names[::-1]), indexing="ij")
    images = dict(zip(names, places[::-1], strict=True)) | images
    inside = ~np.isnan(images["map"])
    # The units, and any caveat, are repeated in every row.
    table = {name: each if isinstance(each, str) else each[inside] for name, each in images.items()}
    pd.DataFrame(table).to_csv(path, index=False, float_format="%.7g")


def write_vtu(path: Path, record: Record, pixels: int | None) -> None:
    """The images' values on the cells of the forward mesh, for ParaView."""
    import meshio

    mesh, values = record.mesh, record.at(record.mesh.cell_centres, unconverged=True)
    # Units and any caveat go in the names, which a viewer shows beside the colours.
    caveat = f" ({record.caveat})" if record.caveat else ""
    named = {
        (f"{name} [{record.units}]" if name in _IN_UNITS else name) + caveat: [each]
        for name, each in values.items()
    }
    nodes, kind = np.pad(mesh.nodes, ((0, 0), (0, 3 - mesh.dimension))), SIMPLICES[mesh.dimension]
    meshio.Mesh(nodes, [(kind, mesh.cells)], cell_data=named).write(path, "vtu")


def _arrays(record: Record | SeriesRecord, pixels: int | None) -> dict[str, Any]:
    if isinstance(record, SeriesRecord):
        return record.images(pixels, unconverged=True)
    objects, axes = record.objects, record.mesh.dimension
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(
        ["probability", "size", "conductivity"], ()
    ) | {"centre": (axes,)}
    shapes |= {f"{name}_interval": (*shapes[name], 2) for name in list(shapes)[1:]}
    shapes |= dict.fromkeys(BANDS if axes == 2 else (), (CORNERS, 2))
    table = {"object_label": np.array([1 + (each["kind"] == "conductive") for each in objects])}
    for name, shape in shapes.items():
        rows = [np.broadcast_to(np.array(each[name], dtype=float), shape) for each in objects]
        table[f"object_{name}"] = np.reshape(rows, (-1, *shape))
    return record.images(pixels, unconverged=True) | table


WRITERS: dict[str, Writer] = {
    ".npz": write_npz,
    ".mat": write_matlab,
    ".csv": write_csv,
    ".vtu": write_vtu,
}


def writer_for(path: Path, record: Stored) -> Writer:
    """The writer that the name asks for. Only the first two hold a series."""
    endings = list(WRITERS)[: 2 if isinstance(record, SeriesRecord) else None]
    if path.suffix.lower() not in endings:
        raise InputError(f"{path}: expected a name that ends in {', '.join(endings)}")
    return WRITERS[path.suffix.lower()]
