"""A simulated tank, reconstructed and shown beside its truth."""

import xarray as xr

from eitbayes.geometry.grid import Grid
from eitbayes.parallel.resources import resources
from eitbayes.progress import Progress, Status
from eitbayes.study.reconstruct import reconstruct
from eitbayes.study.result import Result
from eitbayes.study.simulate import as_phantom, simulate

PHANTOM = {
    "background": 0.02,
    "shapes": [
        {"shape": "circle", "centre": [-0.05, 0.055], "radius": 0.028, "conductivity": 0.08},
        {
            "shape": "polygon",
            "corners": [[0.0, -0.075], [0.085, -0.06], [0.04, 0.015]],
            "conductivity": 0.005,
        },
    ],
}


def demo(progress: Progress) -> Result:
    """Two objects in the KIT4 tank, with noise and gain errors."""
    with resources(progress):
        progress(Status("Simulating"))
        data, reference = simulate(PHANTOM, "kit4", gain_error=0.01)
    result = reconstruct(data, reference=reference, progress=progress)
    grid = Grid(data.mesh, 256)
    truth = grid.image(as_phantom(PHANTOM).conductivity(grid.points))
    result.tree["truth"] = xr.Dataset(
        {"conductivity": (("row", "column"), truth, {"units": "S/m"})}
    )
    return result
