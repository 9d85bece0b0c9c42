"""Figures for papers, and the marking of results that are no answer."""

import json
import lzma
import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot, rc_context, style
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text
from tanks import SETUP, changed
from test_docs import blocks

import eitbayes as eb
from eitbayes import figures
from eitbayes.figures.canvas import draw_body
from eitbayes.study.setups import as_setup, mesh_of

START, END = (-0.06, 0.02), (0.09, 0.02)
MAPS = ["conductivity", "ratio", "uncertainty", "probability", "draw", "narrowing", "classes"]
CHARTS = ["fit", "residuals_by_electrode", "predictive_checks", "trace", "diagnostics"]
PANELS = [("smooth", name) for name in [*MAPS, *CHARTS, "profile"]] + [("anomaly", "pairs")]
PANELS += [("solid", "conductivity"), *(("series", name) for name in ("curves", "change", "tidal"))]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A function that opens a released result afresh, with any changes to its summary."""
    folder, results = tmp_path_factory.mktemp("stored"), {}

    def opened(kind, **changes):
        if kind not in results:
            packed = Path(__file__).parent / "released" / "format-1" / f"{kind}.nc.xz"
            (folder / kind).write_bytes(lzma.decompress(packed.read_bytes()))
            results[kind] = eb.Result.open(folder / kind)
        tree = results[kind].tree.copy(deep=True)
        tree.attrs["summary"] = json.dumps(results[kind].summary | changes)
        return type(results[kind])(tree)

    return opened


def column(**settings):
    return rc_context({"font.size": 8, "figure.figsize": (3.4, 2.9), **settings})


def drawn(result, name, **options):
    ax = Figure(layout="constrained").add_subplot()
    ends = (START, END) if name == "profile" else ()
    assert getattr(figures, name)(result, *ends, ax=ax, **options) is ax
    return ax


def written(figure):
    """The texts that are really drawn, which leaves out the ticks beyond an axis's ends."""
    texts, original = [], Text.draw

    def draw(text, renderer):
        texts.extend([text] * bool(text.get_visible() and text.get_text()))
        original(text, renderer)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", draw)
        figure.draw_without_rendering()
    return texts


def assert_legible(figure):
    texts = written(figure)
    assert min(text.get_fontsize() for text in texts) > 5.5
    boxes = [(text, text.get_window_extent()) for text in texts]
    for text, box in boxes:
        assert all(figure.bbox.contains(*corner) for corner in box.corners()), text
    # A text's box has room for ascenders and descenders, which most labels lack.
    for (first, one), (second, other) in combinations(boxes, 2):
        assert not one.padded(-1).overlaps(other.padded(-1)), (first, second)
    return texts


@pytest.mark.parametrize(("kind", "name"), PANELS)
def test_a_panel_fits_a_column_and_follows_a_dark_style(stored, kind, name):
    with style.context("dark_background"), column():
        ax = drawn(stored(kind), name)
        texts = assert_legible(ax.figure)
    assert {to_hex(text.get_color()) for text in texts} == {"#ffffff"}
    # Only the marks on an image are black, and they have a white edge.
    lines = [each for each in ax.lines if not each.get_path_effects()]
    assert "#000000" not in {to_hex(each.get_color()) for each in lines}
    assert all(each.get_edgecolor()[0, :3].min() == 1 for each in ax.images and ax.collections)


@pytest.mark.parametrize("height", [{"depth": 0.1}, {"height": 0.15}])
def test_many_electrodes_are_numbered_where_there_is_room(height):
    body = {"shape": "chest", "size": [0.3, 0.2], "sides": {"top": "front", "left": "right"}}
    rings = {"rings": [0.075]} if "height" in height else {}
    electrodes = SETUP["electrodes"] | {"count": 32, "width": 0.015} | rings
    mesh, counts = mesh_of(as_setup({"body": body | height, "electrodes": electrodes})), []
    for inches in (3.4, 14):
        with column():
            draw_body(mesh, (figure := Figure((inches, 0.85 * inches))).add_subplot())
            counts.append(sum(text.get_text().isdigit() for text in assert_legible(figure)))
    assert 8 <= counts[0] <= counts[1] == 32


@pytest.mark.parametrize(("kind", "name"), [PANELS[0], PANELS[8], *PANELS[-6:-2]])
def test_every_size_follows_the_settings(stored, kind, name):
    def sizes(scale):
        settings = {"font.size": 8, "lines.linewidth": 1, "lines.markersize": 5}
        settings["figure.figsize"] = np.array([3.4, 2.9])
        with rc_context({key: scale * value for key, value in settings.items()}):
            ax = drawn(stored(kind), name)
        lines = [each for axes in (ax, *ax.child_axes) for each in axes.lines]
        return np.r_[
            np.unique([each.get_fontsize() for each in ax.findobj(Text) if each.get_text()]),
            np.ravel([(each.get_linewidth(), each.get_markersize()) for each in lines]),
            [each.get_linewidth()[0] for each in ax.collections],
        ]

    np.testing.assert_allclose(sizes(2), 2 * sizes(1))


def test_images_take_a_colour_map_and_keep_their_way_up(stored):
    results = {kind: stored(kind) for kind in ("smooth", "series")}
    with rc_context({"image.origin": "lower"}):
        for kind, name in [*PANELS[: len(MAPS)], *PANELS[-2:]]:
            (image,) = drawn(results[kind], name, cmap="cividis").images
            assert (image.get_cmap().name, image.origin) == ("cividis", "upper")


def test_a_profile_shows_the_mean_and_band_of_the_draws(stored):
    result = stored("smooth")
    values, points = result.profile(START, END, 16), np.linspace(START, END, 16)
    draws = result.draws(points).reshape(-1, 16)
    np.testing.assert_allclose(values["distance"], 0.01 * np.arange(16), atol=1e-12)
    expected = [draws.mean(axis=0), *np.quantile(draws, [0.05, 0.95], axis=0)]
    np.testing.assert_allclose([values[key] for key in ("mean", "lower", "upper")], expected, 1e-5)

    ax, values = drawn(result, "profile", limits=(0.1, 0.9)), result.profile(START, END)
    np.testing.assert_array_equal(ax.lines[0].get_data(), [values["distance"], values["mean"]])
    edge = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert set(edge) == {*values["lower"], *values["upper"]}
    assert ax.get_ylim() == (0.1, 0.9)
    with pytest.raises(eb.InputError, match="outside the body"):
        figures.profile(result, START, (0.2, 0))
    with pytest.raises(eb.NoAnswerError):
        figures.profile(stored("smooth", converged=False), START, END)


def test_a_profile_without_draws_is_the_map_and_one_in_3d_crosses_the_object(stored):
    ax = drawn(result := stored("map"), "profile")
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), result.profile(START, END)["map"])
    assert not ax.collections
    ax = figures.profile(stored("solid"), (0.04, 0.02, 0.01), (0.04, 0.02, 0.14), Figure().gca())
    distance, mean = ax.lines[0].get_data()
    assert distance[mean < 0.25].mean() == pytest.approx(0.06, abs=0.003)


def test_the_figures_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks("figures.md", "python")), names)
    assert_legible(names["figure"])
    pyplot.close("all")
    line = names["line"]
    assert line["distance"][line["mean"].argmax()] == pytest.approx(0.18, abs=0.015)
    assert names["top"].get_title() == "MAP estimate"
    assert np.nanmax(names["estimate"]) == pytest.approx(line["map"].max(), rel=0.1)


@pytest.mark.parametrize("kind", ["map", "series"])
def test_the_report_ignores_the_settings(stored, kind):
    expected = stored(kind).page()
    settings = {"savefig.bbox": "tight", "savefig.format": "pdf", "savefig.dpi": 20}
    with style.context("dark_background"), column(**settings):
        assert stored(kind).page() == expected
        assert pyplot.rcParams["font.size"] == 8


def stamps(ax):
    return [" ".join(each.get_text().split()) for each in ax.texts if "answer" in each.get_text()]


def test_every_panel_of_a_result_shown_anyway_is_stamped(stored):
    views = {kind: stored(kind, converged=False).anyway() for kind in dict(PANELS)}
    for kind, name in PANELS:
        assert stamps(drawn(views[kind], name)) == ["Not an answer: the run did not converge"]
    assert not stamps(drawn(stored("smooth").anyway(), "conductivity"))


def test_a_misfit_is_shown_only_on_request_and_marked(recordings):
    spoiled = recordings[0].voltages * np.random.default_rng(0).uniform(0.3, 3, (16, 16))
    result = eb.reconstruct(spoiled, SETUP)
    assert not result.fits
    with pytest.raises(eb.NoAnswerError, match="does not fit"):
        figures.conductivity(result, Figure().gca())
    view = result.anyway()
    plain, shown = result.plot(), view.plot()
    pyplot.close("all")
    assert [len(ax.images) for ax in plain.axes + shown.axes] == [0, 0, 1, 0, 0]
    assert all(stamps(ax) == ["Not an answer: the model does not fit"] for ax in shown.axes)
    assert shown.get_suptitle() == plain.get_suptitle() == "No answer: the model does not fit"
    plain, shown = result.page(), view.page()
    assert "Not an answer" not in plain
    assert shown.count("<img") > plain.count("<img")
    assert shown.index("<h1>No answer") < shown.index(view.caveat) < shown.index("<img")


def test_a_run_that_stopped_early_is_shown_on_request(recordings):
    view = eb.reconstruct(recordings[0], max_time=0.01).anyway()
    page, figure = view.page(), view.plot()
    pyplot.close("all")
    assert page.index("<h1>No answer") < page.index(view.caveat) < page.index("<img")
    assert figure.axes[0].images
    assert all(stamps(ax) == ["Not an answer: the run did not converge"] for ax in figure.axes)


@pytest.mark.parametrize("sound", [0, 1])
def test_a_series_that_does_not_fit_is_marked(recordings, sound):
    water = recordings[1].voltages
    frames = np.array([recordings[0].voltages] * sound + [-water] * 2)
    view = eb.series(frames, changed(series={"rate": 2}), water).anyway()
    assert not view.fits
    page, figure = view.page(), view.plot()
    pyplot.close("all")
    assert page.index("<h1>No answer") < page.index(view.caveat)
    assert ("<canvas" in page) == bool(sound)
    assert figure.get_suptitle() == "No answer: the model does not fit"
    assert all(stamps(ax) for ax in figure.axes)


def test_the_slider_and_the_curves_follow_uneven_times(stored):
    def shown(times, **attributes):
        result = stored("series")
        frames = result.tree["frames"].to_dataset()
        result.tree["frames"] = frames.assign_coords(time=("frame", times, attributes))
        film = json.loads(re.search(r"const film = (.*);", result.page())[1])
        ax = drawn(result, "curves")
        assert ax.get_xlim() == (times[0], times[-1])
        return film["moments"][2], film["shares"][2], ax.get_xlabel()

    times = [10, 10.5, 12.5, 13, 14, 15, 20]
    assert shown(times, units="s") == ("frame 3, 12.500 s", 0.25, "time (s)")
    assert shown(times) == ("frame 3, time 12.5", 0.25, "time")
    assert shown(np.arange(1, 8)) == ("frame 3", 0.3333, "frame")


def test_the_page_warns_of_blur_only_where_a_size_is_apparent(stored):
    assert "blurs edges" in stored("map").page()
    assert "blurs edges" not in stored("inclusions").page()
