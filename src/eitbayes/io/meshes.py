"""Users' meshes: EIDORS's models, Gmsh's files, and any format that meshio reads."""

import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from eitbayes.arrays import Array, Indices
from eitbayes.errors import InputError
from eitbayes.geometry.mesh import Mesh, boundary_facets
from eitbayes.io.eidors import eidors_electrodes, eidors_geometry, is_model, stimulation_of
from eitbayes.io.gmsh_files import read_gmsh
from eitbayes.io.matlab import find_structure
from eitbayes.setup.body import Body, Electrodes

Groups = dict[int | str, Indices]  # facets (F, d), by their tag or its name
SIMPLICES = {1: "line", 2: "triangle", 3: "tetra"}
_LIKELY_WIDTHS = (0.002, 4.0)  # in m
_NO_TAGS = "It has no tagged facets. Gmsh's format 2 loses them under Mesh.SaveAll, and 4 does not"
_NOT_TAGS = ("gmsh:geometrical", "gmsh:bounding_entities")


def eidors_model(body: Body) -> dict[str, Any]:
    """The structure in the body's .mat file. Its `stimulation` is None if it has none."""
    model = find_structure(
        Path(body.file or ""), body.variable, is_model, "EIDORS model with electrodes"
    )
    return model | {"stimulation": stimulation_of(model)}


def is_eidors(body: Body) -> bool:
    """Whether the body is in a MATLAB file."""
    return Path(body.file or "").suffix.lower() == ".mat"


def read_mesh(body: Body, electrodes: Electrodes | None) -> Mesh:
    """With the `electrodes` that are stated, or else an EIDORS model's own."""
    if is_eidors(body):
        nodes, cells = eidors_geometry(model := eidors_model(body))
        groups: Groups = dict(enumerate(eidors_electrodes(model, cells), 1))
    else:
        nodes, cells, groups = _with_meshio(Path(body.file or ""))
    nodes = _in_metres(nodes, body)
    if (nodes.shape[1] == 2) != ("depth" in body.model_fields_set):
        raise InputError(f"body.depth is for a 2D mesh, which needs it. This is {nodes.shape[1]}D")
    if electrodes and electrodes.points is not None:
        facets = _round_patches(nodes, boundary_facets(cells), electrodes.points, electrodes.width)
    elif electrodes is None and is_eidors(body):
        facets = list(groups.values())
    else:
        facets = _tagged(groups, electrodes)
    if points := [number for number, each in enumerate(facets, 1) if len(each) == 0]:
        raise InputError(
            f"electrode {points[0]} is a point electrode, and the complete electrode model needs "
            "an area. Under [electrodes], choose the others with tags, or give positions"
        )
    metal = [_group(groups, tag, "body.metal") for tag in body.metal]
    return Mesh(nodes, cells, facets, body.depth or 1.0, _distinct(metal) if metal else ())


def _with_meshio(path: Path) -> tuple[Array, Indices, Groups]:
    import meshio

    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            stored = read_gmsh(path.read_bytes()) if path.suffix.lower() == ".msh" else None
            stored = stored or meshio.read(path)
    except SystemExit:  # meshio's way to say that no reader could read it
        raise ValueError("meshio cannot read it") from None
    dimension = max((block.dim for block in stored.cells), default=0)
    kinds = {block.type.rstrip("0123456789") for block in stored.cells if block.dim == dimension}
    if dimension < 2 or kinds != {SIMPLICES[dimension]}:
        raise InputError(
            f"expected triangles or tetrahedra, found {', '.join(sorted(kinds)) or 'no cells'}. "
            "Gmsh saves only physical groups if there are any, so put the body in one too"
        )
    if np.ptp(stored.points[:, dimension:], axis=0).sum() > 1e-9 * np.ptp(stored.points):
        raise InputError(
            "expected tetrahedra, or triangles in the x-y plane, found only a surface. "
            "Mesh the volume and, if there are physical groups, put it in one"
        )
    cells = [block.data[:, : dimension + 1] for block in stored.cells if block.dim == dimension]
    return stored.points[:, :dimension].astype(float), _distinct(cells), _groups(stored, dimension)


def _groups(stored: Any, dimension: int) -> Groups:
    found: dict[int | str, list[Indices]] = {}
    tags = [
        [each.ravel() for each in arrays]
        for name, arrays in stored.cell_data.items()
        if name not in _NOT_TAGS
        and all(each.size == len(each) and not (each % 1).any() for each in arrays)
    ]
    if "CellEntityIds" in stored.cell_data:
        tags = [_unreversed(stored)]
    for index, block in enumerate(stored.cells):
        if block.dim != dimension - 1:
            continue
        facets = block.data[:, :dimension]
        for tag in np.unique(tags[0][index]) if tags else ():
            found.setdefault(int(tag), []).append(facets[tags[0][index] == tag])
        for name, members in stored.cell_sets.items():
            if name not in _NOT_TAGS and members[index] is not None and len(members[index]):
                found.setdefault(name.lower(), []).append(facets[members[index]])
    for name, entry in stored.field_data.items():
        if np.size(entry) == 2 and entry[1] == dimension - 1 and entry[0] in found:
            found.setdefault(name.lower(), found[entry[0]])
    if "gmsh:physical" in stored.cell_data:
        found.pop(0, None)  # in no group
    return {tag: _distinct(parts) for tag, parts in found.items()}


def _unreversed(stored: Any) -> list[Indices]:
    """In Gmsh's VTK files a reversed member has a negative tag, and a cell in no group has −1."""
    tags = [each.ravel() for each in stored.cell_data["CellEntityIds"]]
    # Only Mesh.SaveAll saves cells in no group, and the geometry's points are then among them.
    if not any(b.dim == 0 and -1 in each for b, each in zip(stored.cells, tags, strict=True)):
        return list(map(np.abs, tags))
    if (every := np.hstack(tags)).min() < -1 and 1 in every:
        raise InputError(
            "under Mesh.SaveAll, a VTK file cannot tell reversed members of group 1 from cells in "
            "no group. Save it as .msh"
        )
    return [np.where(each == -1, each, np.abs(each)) for each in tags]


def _distinct(blocks: list[Indices]) -> Indices:
    """Gmsh stores a simplex again for each time that a group lists it."""
    return np.unique(np.sort(np.concatenate(blocks), axis=1), axis=0)


def _tagged(groups: Groups, electrodes: Electrodes | None) -> list[Indices]:
    if electrodes is None or not electrodes.tags:
        raise InputError(f"expected tags or positions under [electrodes]. {_tags_of(groups)}")
    found = [_group(groups, tag, f"electrode {at}") for at, tag in enumerate(electrodes.tags, 1)]
    return [found[place] for place in electrodes.leads]


def _group(groups: Groups, tag: int | str, name: str) -> Indices:
    tag = tag.lower() if isinstance(tag, str) else tag
    if tag not in groups:
        raise InputError(f"{name} is empty: no facet has the tag {tag}. {_tags_of(groups)}")
    return groups[tag]


def _tags_of(groups: Groups) -> str:
    known = ", ".join(map(str, sorted(groups, key=lambda tag: (isinstance(tag, str), tag))))
    return f"Its facets have the tags {known}" if known else _NO_TAGS


def _round_patches(nodes: Array, boundary: Indices, points: Array, width: float) -> list[Indices]:
    """The facets within half a width of each point, or else the nearest."""
    if points.shape[1] != nodes.shape[1]:
        raise InputError(f"electrodes.positions: expected {nodes.shape[1]} coordinates for each")
    corners, patches = nodes[boundary], []
    for number, point in enumerate(points, 1):
        gaps = np.linalg.norm(corners.mean(axis=1) - point, axis=1)
        reach = np.linalg.norm(np.ptp(corners[gaps.argmin()], axis=0))
        if gaps.min() > max(width / 2, reach):
            raise InputError(
                f"electrode {number} is empty: it lies {gaps.min():.3g} m from the mesh's surface. "
                "Positions are in m, whatever body.scale is"
            )
        patches.append(boundary[gaps <= max(width / 2, gaps.min())])
    return patches


def _in_metres(nodes: Array, body: Body) -> Array:
    width = np.median(np.ptp(nodes, axis=0))
    if "scale" not in body.model_fields_set and not _LIKELY_WIDTHS[0] < width < _LIKELY_WIDTHS[1]:
        raise InputError(
            f"the body would be {width:.3g} m across, so its unit of length is probably not the "
            "metre. Under [body], write scale = 0.001 for mm, 0.01 for cm, or 1 if it is"
        )
    return body.scale * nodes
