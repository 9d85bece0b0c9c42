"""Images in formats that other tools open."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from eitbayes.errors import InputError
from eitbayes.results.record import Record

Writer = Callable[[Path, Record, int], None]

_IN_UNITS = {"mean", "sd", "lower", "upper", "map", "mcse"}


def write_npz(path: Path, record: Record, pixels: int) -> None:
    """One array for each image."""
    with path.open("wb") as file:
        np.savez_compressed(file, **record.images(pixels, unconverged=True))


def write_matlab(path: Path, record: Record, pixels: int) -> None:
    """One variable for each image."""
    from scipy.io import savemat

    savemat(path, record.images(pixels, unconverged=True), appendmat=False, do_compression=True)


def write_csv(path: Path, record: Record, pixels: int) -> None:
    """One row for each pixel in the body, and one column for each image."""
    images = record.images(pixels, unconverged=True)
    x, y = np.meshgrid(images.pop("x"), images.pop("y"))
    inside, units = ~np.isnan(images["map"]), images.pop("units")
    table = pd.DataFrame({name: each[inside] for name, each in ({"x": x, "y": y} | images).items()})
    table.assign(units=units).to_csv(path, index=False, float_format="%.7g")


def write_vtu(path: Path, record: Record, pixels: int) -> None:
    """The images' values on the cells of the forward mesh, for ParaView."""
    import meshio

    mesh, values = record.mesh, record.at(record.mesh.cell_centres, unconverged=True)
    # The format has no place for units but the names.
    named = {
        f"{name} [{record.units}]" if name in _IN_UNITS else name: [each]
        for name, each in values.items()
    }
    nodes = np.column_stack([mesh.nodes, np.zeros(len(mesh.nodes))])
    meshio.Mesh(nodes, [("triangle", mesh.cells)], cell_data=named).write(path, "vtu")


WRITERS: dict[str, Writer] = {
    ".npz": write_npz,
    ".mat": write_matlab,
    ".csv": write_csv,
    ".vtu": write_vtu,
}


def writer_for(path: Path) -> Writer:
    """The writer that the name asks for."""
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"{path}: expected a name that ends in {', '.join(WRITERS)}")
    return WRITERS[path.suffix.lower()]
