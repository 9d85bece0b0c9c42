"""The manual's code runs, and what it points to exists."""

import re
import tomllib
from pathlib import Path

import pytest
from matplotlib import pyplot

import eitbayes as eb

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


def test_the_series_page():
    names = {}
    exec("\n".join(blocks("series.md", "python")), names)
    pyplot.close("all")
    assert names["curves"]["mean"][1] == pytest.approx(0.25, rel=0.1)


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
