"""The draws of rival priors, mixed in proportion to their weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eitbayes.arrays import Array, Indices, golden_sequence
from eitbayes.geometry.basis import Basis
from eitbayes.geometry.polygon import ball_radius
from eitbayes.inference.estimate import Estimate
from eitbayes.inference.quantities import Quantities, pooled
from eitbayes.model.objects import LISTED, Object
from eitbayes.montecarlo.diagnostics import Diagnostics
from eitbayes.priors.smooth import DEFAULT_LENGTH, smooth_basis


def mixed(
    parts: Sequence[Estimate], meanings: Sequence[Quantities], weights: Sequence[float]
) -> Estimate:
    """The first part leads: its θ and its tuning stand for all. All must have converged."""
    if len(parts) == 1 or any(each.theta is None for each in parts):
        return next((each for each in parts if each.theta is None), parts[0])
    chains = len(parts[0].values["background"])
    lengths = np.array([each.values["background"].shape[1] for each in parts])
    count = int((lengths / np.array(weights)).min())
    rival = np.searchsorted(
        np.cumsum(weights)[:-1], golden_sequence(np.arange(chains * count))
    ).reshape(chains, -1)
    source = np.zeros_like(rival)  # the number of each draw in its own chain
    for chain, index in np.ndindex(chains, len(parts)):
        its = rival[chain] == index
        source[chain, its] = np.linspace(0, lengths[index] - 1, its.sum()).round()

    def gathered(arrays: Sequence[Array | None]) -> Array:
        """From each part's (chain, draw, ...). What a part lacks is NaN."""
        given = [each for each in arrays if each is not None]
        shape = np.max([each.shape[2:] for each in given], axis=0).astype(int)
        whole = np.empty((*rival.shape, *shape), given[0].dtype)
        if whole.dtype.kind == "f":
            whole.fill(np.nan)
        for index, each in enumerate(arrays):
            if each is not None:
                at = (rival == index, *map(slice, each.shape[2:]))
                whole[at] = each[np.nonzero(rival == index)[0], source[rival == index]]
        return whole

    basis, values = _on_one_basis(parts, meanings)
    names = dict.fromkeys(name for each in values for name in each)
    found = [each.diagnostics for each in parts if each.diagnostics]
    stats = parts[0].sample_stats
    return replace(
        parts[0],
        values={name: gathered([each.get(name) for each in values]) for name in names}
        | {"rival": rival},
        basis=basis,
        objects=_merged(parts, weights, rival.ravel(), source.ravel(), count),
        diagnostics=Diagnostics(*np.concatenate(found, axis=1)) if found else None,
        sample_stats={name: gathered([x.sample_stats[name] for x in parts]) for name in stats},
        failure=next((each.failure for each in parts if each.failure), None),
    )


def _on_one_basis(
    parts: Sequence[Estimate], meanings: Sequence[Quantities]
) -> tuple[Basis, list[dict[str, Array]]]:
    """Each draw is a field and any outlines in it. If some have outlines, it is `surroundings`."""
    bases = [x.basis for x in parts if x.basis and "conductivity" in x.values]
    mesh = meanings[0].mesh
    basis = bases[0] if bases else smooth_basis(mesh, DEFAULT_LENGTH[mesh.dimension] * mesh.width)
    outlined, found = [meaning.kind.has_outlines for meaning in meanings], []
    for part, meaning, has_outlines in zip(parts, meanings, outlined, strict=True):
        assert part.basis is not None
        draws, shape = pooled(part.values), part.values["background"].shape
        hidden = meaning.kind.variables.keys() - {"surroundings"} if has_outlines else ()
        around = {k: v[:, :0] if k in hidden else v for k, v in draws.items()}
        field = meaning.kind.field_at(part.basis, around, basis.points).T.reshape(*shape, -1)
        dropped = {"conductivity", *(() if has_outlines else meaning.kind.variables)}
        found.append(
            {name: each for name, each in part.values.items() if name not in dropped}
            | {"surroundings" if any(outlined) else "conductivity": field}
            | {"object_factor": np.full(shape, 1.0 if has_outlines else meaning.stated_factor)}
        )
    return basis, found


def _merged(
    parts: Sequence[Estimate], weights: Sequence[float], rival: Indices, source: Indices, count: int
) -> list[Object]:
    """Objects of one kind in one place are the same. Sharp draws alone give size and outline."""
    groups: list[dict[int, Object]] = []
    for index, part in enumerate(parts):
        for found in part.objects:
            near = [each for each in groups if index not in each and _alike(found, each)]
            if near:
                near[0][index] = found
            else:
                groups.append({index: found})
    merged, chain = [], np.arange(len(rival)) // count
    for group in groups:
        probability = sum(weights[index] * each.probability for index, each in group.items())
        if probability < LISTED:
            continue
        first = min(group.values(), key=lambda each: each.blurred)
        centre = np.full((len(rival), first.centre.shape[1]), np.nan)
        for index, each in group.items():
            row = chain * parts[index].values["background"].shape[1] + source
            centre[rival == index] = each.centre[row[rival == index]]
        merged.append(first._replace(probability=probability, centre=centre))
    return merged


def _alike(found: Object, group: dict[int, Object]) -> bool:
    other = next(iter(group.values()))
    gap = np.linalg.norm(np.nanmean(found.centre, axis=0) - np.nanmean(other.centre, axis=0))
    size = max(each.size[each.size > 0].mean() for each in (found, other))
    return found.kind == other.kind and bool(gap < ball_radius(size, found.centre.shape[1]))
