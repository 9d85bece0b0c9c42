"""The benchmark of flawed rigs draws what it says, and scores a known answer rightly."""

import json
from argparse import Namespace
from dataclasses import replace

import flawed_cases as cases
import numpy as np
import pytest
from flawed_cases import FLAWS, RADIUS, VISIBLE, Body, Inclusion, Rig, Tank
from flawed_rigs import INTERVALS, estimate, match, score, table, truth_of
from replicates import logged, replicates

import eitbayes as eb

FLAWLESS = Rig(cases.ADJACENT, {name: np.zeros(FLAWS[name][0]) for name in FLAWS}, 0.03, 0.003)


def disc(centre, radius, ratio):
    return Inclusion(centre + radius * np.exp(2j * np.pi * np.arange(64) / 64), ratio)


def test_a_flawless_rig_gives_the_readings_of_simulate_and_every_flaw_changes_them():
    body = Body("strong", 0.1, [disc(0.4 + 0.2j, 0.2, 10.0), disc(-0.4j, 0.25, 0.1)])
    shapes = [
        {"shape": "polygon", "corners": RADIUS * cases.plane(each.corners), "conductivity": level}
        for each, level in zip(body.inclusions, (1.0, 0.01), strict=True)
    ]
    phantom = {"background": 0.1, "shapes": shapes, "contact_impedance": 0.03 * cases.WIDTH / 0.1}
    expected = [each.voltages for each in eb.simulate(phantom, FLAWLESS.setup, noise=0)]
    np.testing.assert_allclose(Tank(FLAWLESS, body).recordings(), expected, rtol=1e-4)

    def coarsely(flaws):
        return Tank(replace(FLAWLESS, flaws=FLAWLESS.flaws | flaws), body, 0.7, 1).recordings()

    plain = coarsely({})
    for name, values in cases.draw_rig(np.random.default_rng(0)).flaws.items():
        moved = np.nanmax(np.abs(coarsely({name: values}) / plain - 1), axis=(1, 2)) > 1e-6
        assert moved.sum() == (1 if "drift" in name else 2), name


def test_the_worst_rig_keeps_its_perimeter_and_has_its_electrodes_where_it_says():
    signs = np.resize([1.0, -1.0], 16)
    worst = {
        "oval": np.array([0.0, 0.1]),
        "slides": 4 * signs,
        "widths": 0.3 * np.repeat(signs[:8], 2),
    }
    rig = replace(FLAWLESS, flaws=FLAWLESS.flaws | worst)
    mesh = rig.mesh(round_mesh := rig.disc(cases.FINE))
    sides = [np.diff(each.nodes[each.cells], axis=1) for each in (mesh, round_mesh)]
    assert (np.linalg.det(sides[0]) / np.linalg.det(sides[1]) > 0.2).all()
    wall = mesh.nodes[np.unique(mesh.boundary)] @ [1, 1j]
    assert np.abs(wall).max() / np.abs(wall).min() == pytest.approx(np.exp(0.1), rel=0.002)
    assert mesh.measures(mesh.boundary).sum() / mesh.depth == pytest.approx(
        2 * np.pi * RADIUS, 1e-3
    )
    widths = mesh.electrode_areas / mesh.depth
    np.testing.assert_allclose(widths, cases.WIDTH * (1 + worst["widths"]), rtol=0.002)
    centres = np.array(
        [
            np.average(mesh.nodes[each].mean(axis=1), 0, mesh.measures(each))
            for each in mesh.electrodes
        ]
    )
    gaps = np.abs(np.diff(centres @ [1, 1j]))
    np.testing.assert_allclose(gaps, RADIUS * np.radians(22.5 - 8 * signs[:-1]), rtol=0.02)


def test_visibility_counts_what_a_refit_cannot_absorb():
    def rises(*inclusions, noise=0.003):
        tank = Tank(replace(FLAWLESS, noise=noise), Body("many", 0.1, list(inclusions)), 1.4, 1)
        return cases.chi_squared_rises(tank, tank.recordings(), with_reference=True)

    faint = disc(0.1, 0.1, 1.5)
    (alone,), (_, speck) = rises(faint), rises(faint, disc(-0.2, 0.04, 1.2))
    assert speck < VISIBLE < alone
    assert rises(faint, noise=0.02)[0] < VISIBLE
    # A neighbour can take its place.
    assert rises(faint, disc(-0.25, 0.15, 10.0))[0] < alone / 5


def perfect(seed, family):
    """A record whose intervals lie closely about the truth."""
    rng = np.random.default_rng(seed)
    body = cases.draw_body(rng, family)
    truth = truth_of(cases.Case(cases.draw_rig(rng), body, None, None, [99] * len(body.inclusions)))

    def about(values):
        return np.multiply.outer(values, np.exp([-0.01, 0.01])).tolist()

    objects = [
        each
        | {f"{name}_interval": about(each[name]) for name in ("size", "conductivity")}
        | {"centre_interval": np.add.outer(each["centre"], [-0.0014, 0.0014]).tolist()}
        for each in truth["objects"]
    ]
    answer = {name: about(truth[name]) for name in ("background", "points")}
    answer |= {"units": "S/m", "objects": objects}
    return json.loads(json.dumps({"truth": truth, "answer": answer, "seconds": 1.0}))


def test_a_perfect_answer_scores_perfectly():
    records = [perfect(*each) for each in enumerate(cases.FAMILIES)]
    scores = list(map(score, records))
    for name in ["answered", "right", "found", *(f"{each} covered" for each in INTERVALS)]:
        assert estimate(scores, name) in [(1, 0), pytest.approx((1, np.nan), nan_ok=True)], name
    assert estimate(scores, "false") == estimate(scores, "missed") == (0, 0)
    for name in INTERVALS:
        assert estimate(scores, f"{name} width", np.median)[0] == pytest.approx(0.01)
    assert "| answered (%) | 100.0 ± 0.0 |" in " ".join(table(records[:2]).split())


def test_a_wrong_answer_does_not():
    record = perfect(0, "many")
    truth, answer = record["truth"], record["answer"]
    lost = answer["objects"].pop(0)
    assert [score(record)[name] for name in ("missed", "false", "right")] == [[1], [0], [0]]
    truth["objects"][0]["rise"] = VISIBLE - 1
    assert score(record)["right"] == [True]
    answer["objects"].append(lost)
    assert score(record)["right"] == [True]
    lost["kind"] = {"resistive": "conductive", "conductive": "resistive"}[lost["kind"]]
    assert [score(record)[name] for name in ("missed", "false", "right")] == [[0], [1], [0]]

    answer["points"] = [answer["background"]] * len(truth["points"])
    for each in answer["objects"]:
        each["size_interval"] = [1.1 * each["size"], 2 * each["size"]]
    values = score(record)
    assert np.mean(values["points inside objects covered"]) == np.mean(values["size covered"]) == 0
    assert 0.5 < np.mean(values["all points covered"]) < 1
    refused = score(record | {"answer": None})
    assert refused["answered"] == refused["right"] == [False]


def test_one_listed_object_finds_only_one_of_two():
    pair = [{"kind": "resistive", "centre": [x, 0], "size": 1e-3, "rise": 99} for x in (0, 0.02)]
    between = [{"kind": "resistive", "centre": [0.012, 0]}]
    assert match(pair, between) == ([(1, 0)], 0)
    pair[1]["rise"] = 1
    assert match(pair, between) == ([(0, 0)], 0)


def test_a_study_goes_on_from_its_log(tmp_path):
    options = Namespace(logs=tmp_path, scheduler=None)
    (tmp_path / "squares.jsonl").write_text("[5, -1]\n[6, 3")
    assert logged("squares", options) == {5: -1}
    assert replicates(lambda seed: seed**2, 3, "squares", options, first=4) == [16, -1, 36]
    assert logged("squares", options) == {4: 16, 5: -1, 6: 36}
