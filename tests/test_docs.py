"""The manual's code runs, and what it points to exists."""

import re
import tomllib
from pathlib import Path

import pytest
from matplotlib import pyplot
from tanks import assert_objects, cli

import eitbayes as eb
from eitbayes.study.setups import as_setup, mesh_of

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL
    )


def test_the_python_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks("python.md", "python")), names)
    pyplot.close("all")
    assert names["share"] == pytest.approx((0.02 / 0.14) ** 2, abs=0.01)
    assert names["best"].arrays("map", "parameters")[0] == pytest.approx([0.1, 0.02], rel=0.3)


def test_the_page_on_extending():
    names = {}
    exec("\n".join(blocks("extending.md", "python")), names)
    assert names["limit"] == pytest.approx(0.003, rel=0.05)


def test_the_series_page():
    names = {}
    exec("\n".join(blocks("series.md", "python")), names)
    pyplot.close("all")
    assert names["curves"]["mean"][1] == pytest.approx(0.25, rel=0.1)


def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in zip(("rig.toml", "rod.toml"), blocks("tutorial.md", "toml"), strict=True):
        Path(name).write_text(text)
    for line in "".join(blocks("tutorial.md", "sh")).splitlines():
        assert cli(line.removeprefix("eitbayes ")).exit_code == 0
    assert_objects(eb.Result.open("first").objects, [("resistive", (0.04, 0.02))], within=0.005)
    low, high = eb.Result.open("second").summary["anomaly"]["radius_interval"]
    assert low < 0.02 < high


def test_the_bodies_in_three_dimensions(monkeypatch):
    monkeypatch.chdir(ROOT / "tests" / "meshes")
    meshes = [mesh_of(as_setup(tomllib.loads(each))) for each in blocks("solids.md", "toml")]
    volumes = [each.solid.measures(each.solid.cells).sum() for each in meshes]
    assert volumes == pytest.approx([0.0212, 0.00393, 0.002, 0.000768], rel=0.01)


def test_the_setup_and_phantom_files():
    setup, phantom = map(tomllib.loads, blocks("setup.md", "toml"))
    assert len(eb.reconstruct(eb.simulate(phantom, setup)[0], method="map").objects) == 2


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_and_named_tests_exist(page):
    text = page.read_text("utf-8")
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for file, name in re.findall(r"`(test_\w+\.py)::(\w+)`", text):
        assert f"def {name}(" in (ROOT / "tests" / file).read_text("utf-8")
