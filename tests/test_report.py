import html
import re
import shlex

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from tanks import cli

import eitbayes as eb
from eitbayes.report.page import render


def test_the_page_opens_with_the_answer_and_needs_no_other_file(result):
    page = render(result)
    assert "<h1>Found 2 objects: 1 resistive, 1 conductive</h1>" in page
    assert page.index("The chains converged") < page.index("The model fits") < page.index("<img")
    assert set(re.findall(r'(?:src|href)="(.{10})', page)) == {"data:image"}


def test_the_page_repeats_the_run_and_keeps_names_as_text(rig):
    name = "<b>&'x.npy"
    (rig / "data.npy").rename(name)
    first = eb.reconstruct(name, "rig.toml", prior={"contrast": 3}, method="laplace", seed=4)
    page = render(first)
    assert name not in page
    command, setup = map(html.unescape, re.findall(r"<pre>(.*?)</pre>", page, re.DOTALL))
    (rig / "setup.toml").write_text(setup)
    assert cli(" ".join(shlex.split(command)[1:])).exit_code == 0
    again = eb.Result.open("again")
    np.testing.assert_array_equal(again.pooled("conductivity"), first.pooled("conductivity"))


@pytest.mark.parametrize("name", ["conductivity", "draw", "probability", "ratio", "uncertainty"])
def test_a_map_takes_axes_and_colour_limits(result, name):
    ax = Figure().add_subplot()
    assert getattr(eb.figures, name)(result, ax=ax, limits=(0.1, 0.9)) is ax
    assert ax.images[0].get_clim() == (0.1, 0.9)
    places = {text.get_text(): text.get_position() for text in ax.texts}
    assert places["1"] == pytest.approx((0, 0.11), abs=1e-3)
    assert places["5"] == pytest.approx((0.11, 0), abs=1e-3)


def test_plot_shows_an_answer_only_if_there_is_one(result, recordings):
    assert result.plot().axes[0].get_title() == "Conditional mean"
    stopped = eb.reconstruct(recordings[0], max_time=0.01)
    assert stopped.plot().axes[0].get_title() == "MAP estimate"
    with pytest.raises(eb.NoAnswerError, match="did not converge"):
        eb.figures.conductivity(stopped)
    pyplot.close("all")
