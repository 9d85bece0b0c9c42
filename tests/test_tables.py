"""Tables as instruments, spreadsheets and other programs write them."""

import re

import numpy as np
import pandas as pd
import pytest
from tanks import SETUP

import eitbayes as eb
from eitbayes.io.read import read
from eitbayes.io.tables import table_blocks
from eitbayes.setup.source import Source

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
FRAMES = np.round(RNG.uniform(-5e-3, 5e-3, 40) * RNG.normal(1, 0.002, (12, 40)), 8)
PHASORS = FRAMES * np.exp(0.2j)
SECONDS = np.round(np.cumsum(RNG.uniform(0.4, 0.6, 12)), 3)


def lines(table, spell=repr, separator=",", starts=None):
    rows = [separator.join(map(spell, row)) for row in np.asarray(table).tolist()]
    if starts is not None:
        rows = [f"{start}{separator}{row}" for start, row in zip(starts, rows, strict=True)]
    return "".join(row + "\n" for row in rows)


@pytest.fixture
def saved(tmp_path):
    """A function that saves text and reads it, whole and in blocks, which must agree."""

    def save_and_read(text, encoding="utf-8", **keys):
        (path := tmp_path / "a.csv").write_bytes(text.encode(encoding))
        whole, blocks = (
            read(path, Source(**keys)),
            list(table_blocks(path, Source(**keys), 9)),
        )
        np.testing.assert_array_equal(np.vstack([each.values for each in blocks]), whole.values)
        if whole.times is not None:
            np.testing.assert_array_equal(np.hstack([each.times for each in blocks]), whole.times)
        return whole

    return save_and_read


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
def test_a_byte_order_mark_declares_the_encoding(saved, encoding):
    text = "\ufeff" + lines(FRAMES, separator="\t") + "Größe: µV\n"
    np.testing.assert_allclose(saved(text.replace("\n", "\r\n"), encoding).values, FRAMES)


@pytest.mark.parametrize("separator", [",", "  ", ";"])
@pytest.mark.parametrize(
    "spell", [lambda v: f"{v:.7e}".replace("-", "−"), lambda v: f"{v:.7E}".replace("E", "D")]
)
def test_true_minus_signs_and_fortran_exponents(saved, spell, separator):
    np.testing.assert_allclose(saved(lines(FRAMES, spell, separator)).values, FRAMES)


@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize("table", [FRAMES, FRAMES[:1], FRAMES.reshape(-1, 1)])
@pytest.mark.parametrize("footer", ["End of recording", "\n-----\n# 12 frames\n\n", "Frames: 12"])
def test_a_footer_is_skipped(saved, footer, table, separator):
    np.testing.assert_allclose(saved(lines(table, repr, separator) + footer).values, table)


@pytest.mark.parametrize("negative", ["(2.5)", "2.5-"])
def test_a_column_of_odd_negatives_is_not_skipped_as_labels(saved, negative):
    with pytest.raises(eb.InputError, match="line 1, column 2"):
        saved(f"1.5,{negative},3.5\n" * 3)


def test_a_row_of_totals_is_no_frame(saved):
    text = lines([*FRAMES, FRAMES.sum(axis=0)], starts=[*"abcdefghijkl", "Total"])
    np.testing.assert_allclose(saved(text).values, FRAMES)


@pytest.mark.parametrize("end", ["-", "-1.5e-", "#REF!", "oops\n1,2", "0.1,0.2", "\0\0\0\0"])
def test_a_damaged_end_is_no_footer(saved, end):
    with pytest.raises(eb.InputError, match=r"line 1[34]"):
        saved(lines(FRAMES) + end)


@pytest.mark.parametrize("shape", [(12, 40), (480, 1)])
@pytest.mark.parametrize(
    ("spell", "separator"),
    [
        (lambda v: f"{v.real:.9g}{v.imag:+.9g}i", ","),
        (lambda v: f"{v.real:.9g} {'+-'[v.imag < 0]} {abs(v.imag):.9g}i", "\t"),
        (lambda v: f"{v.real:.9g}+{v.imag:.9g}i".replace(".", ","), ";"),
        (lambda v: f" ({v.real:.18e}{v.imag:+.18e}j)", " "),
        (repr, ","),
    ],
)
def test_complex_numbers(saved, spell, separator, shape):
    table = PHASORS.reshape(shape).copy()
    table[1, 0] = 0
    np.testing.assert_allclose(saved(lines(table, spell, separator)).values, table)


def test_a_missing_complex_reading(saved):
    found = saved("1+2i,NaN+NaNi\n(nan+0j),3-4i\n5,\n").values
    np.testing.assert_array_equal(found[~np.isnan(found)], [1 + 2j, 3 - 4j, 5])


def test_the_parts_of_a_spaced_complex_number_are_not_frames(saved):
    with pytest.raises(eb.InputError, match="complex numbers with spaces"):
        saved("1.5 + 2.5i  3.5 - 4.5i\n" * 3)


def polar(values, degrees=True):
    """Each magnitude beside its phase."""
    return np.stack([abs(values), np.angle(values, degrees)], -1).reshape(len(values), -1)


COLUMN = PHASORS[0][:, None]
CARTESIAN = np.hstack([COLUMN.real, COLUMN.imag])


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        (lines(polar(COLUMN)), {"columns": 1, "phase": 2}, COLUMN),
        (lines(polar(COLUMN, False)), {"phase": 2, "phase_units": "radians"}, COLUMN),
        (lines(polar(PHASORS)).replace("\n", ",\n"), {"phase": "alternate"}, PHASORS),
        (lines(PHASORS.view(float)), {"imaginary": "alternate"}, PHASORS),
        ("Amplitude (V),Phase (rad)\n" + lines(polar(COLUMN, False)), {}, COLUMN),
        ("t," + "U_Mag,U_Phase," * 40 + "\n" + lines(polar(PHASORS), starts=SECONDS), {}, PHASORS),
        ("Magnitude,Phase\nV,rad\n" + lines(polar(COLUMN, False)), {}, COLUMN),
        ("in-phase,quadrature\n" + lines(CARTESIAN), {}, COLUMN),
        ("# Re Im\n" + lines(CARTESIAN, separator=" "), {}, COLUMN),
        ("magnitude,phase\n" + lines(polar(COLUMN)), {"columns": 1}, abs(COLUMN)),
    ],
)
def test_complex_numbers_in_two_columns(saved, text, keys, expected):
    np.testing.assert_allclose(saved(text, **keys).values, expected)


@pytest.mark.parametrize(
    ("text", "keys", "words"),
    [
        (lines(polar(COLUMN, False)), {"phase": 2}, "degrees or in radians"),
        ("Hz,mag,phase\n" + lines(polar(COLUMN), starts=[1e4] * 40), {}, "column 3 is headed"),
        ("mag dB,phase\n" + lines(polar(COLUMN)), {}, "column 2 is headed"),
        (lines(FRAMES[:, :3]), {"phase": "alternate"}, "found 2 and 1"),
        (lines(FRAMES), {"phase": 2, "imaginary": 2}, "found both"),
    ],
)
def test_doubtful_phases_are_refused(saved, text, keys, words):
    with pytest.raises(eb.InputError, match=words):
        saved(text, **keys)


def test_magnitudes_and_phases_in_an_array(tmp_path):
    for array, phase in [(polar(COLUMN), 2), (polar(COLUMN).ravel(), "alternate")]:
        np.save(tmp_path / "a.npy", array)
        found = read(tmp_path / "a.npy", Source(phase=phase)).values
        np.testing.assert_allclose(found.ravel(), PHASORS[0])


ELAPSED = SECONDS - SECONDS[0]
STAMPS = pd.Timestamp("2026-01-31 23:59:57") + pd.to_timedelta(np.round(1e3 * SECONDS), "ms")


@pytest.mark.parametrize(
    ("heading", "starts", "keys", "expected"),
    [
        (None, ELAPSED, {}, ELAPSED),
        (None, SECONDS, {}, SECONDS),
        (None, np.round(1.8e12 + 1e3 * SECONDS), {}, ELAPSED),
        (None, range(12), {"times": 1}, range(12)),
        (None, [f"{k},{t}" for k, t in enumerate(SECONDS)], {}, SECONDS),
        ("Time [ms]", 1e3 * SECONDS, {}, SECONDS),
        ("t", SECONDS, {"columns": (2, 41)}, SECONDS),
        ("time", 46_000.5 + SECONDS / 86_400, {}, ELAPSED),
        ("when", STAMPS, {}, ELAPSED),
        (None, STAMPS.strftime("%Y-%m-%dT%H:%M:%S.%f+01:00"), {}, ELAPSED),
        (None, STAMPS.strftime("%Y-%m-%d,%H:%M:%S.%f"), {}, ELAPSED),
        (None, STAMPS.strftime("%m/%d/%Y %I:%M:%S.%f %p"), {}, ELAPSED),
    ],
)
def test_a_column_of_times(saved, heading, starts, keys, expected):
    header = f"{heading}{',V' * 40}\n" if heading else ""
    found = saved(header + lines(FRAMES, starts=starts) + "End", **keys)
    np.testing.assert_allclose(found.values, FRAMES)
    np.testing.assert_allclose(found.times, expected, atol=2e-6)


def test_what_is_not_a_column_of_times(saved):
    drifting = abs(FRAMES[0]) * np.linspace(1, 2, 12)[:, None]
    for text, expected in [
        (lines(drifting), drifting),
        (lines(FRAMES, starts=range(12)), FRAMES),
        (lines(FRAMES, starts=STAMPS.floor("s")), FRAMES),
        ("t1,t2\n" + lines(FRAMES[:2].T), FRAMES[:2].T),
    ]:
        found = saved(text)
        assert found.times is None
        np.testing.assert_allclose(found.values, expected)
    with pytest.raises(eb.InputError, match="line 2: expected a time later"):
        saved(lines(FRAMES, starts=SECONDS[::-1]), times=1)


def test_a_spreadsheet_keeps_its_times_and_its_decimals(tmp_path):
    table = pd.DataFrame(np.tile([948, 3.758], (12, 20)), index=STAMPS).rename(columns="V{}".format)
    table.to_excel(tmp_path / "a.xlsx")
    found = read(tmp_path / "a.xlsx", Source())
    np.testing.assert_allclose(found.values, table)
    np.testing.assert_allclose(found.times, ELAPSED, atol=1e-3)


MICROVOLTS = np.round(1e6 * FRAMES, 1)


@pytest.mark.parametrize("shape", [(12, 40), (480, 1)])
@pytest.mark.parametrize(
    ("marks", "separator"), [(",.", "\t"), (".,", ";"), (" ,", ";"), ("\xa0,", ";"), ("'.", ",")]
)
def test_thousands_are_read_where_the_decimals_tell(saved, marks, separator, shape):
    text = lines(
        MICROVOLTS.reshape(shape),
        lambda v: f"{v:,}".translate(str.maketrans(",.", marks)),
        separator,
    )
    np.testing.assert_allclose(saved(text).values, MICROVOLTS.reshape(shape))


@pytest.mark.parametrize(("grouping", "decimal"), [(",", "."), (".", ",")])
def test_thousands_that_may_be_decimals_need_the_mark(saved, grouping, decimal):
    whole = np.round(MICROVOLTS).reshape(-1, 1)
    text = lines(whole, lambda v: f'"{v:,.0f}"'.replace(",", grouping))
    with pytest.raises(eb.InputError, match=re.escape('ambiguous: the "' + grouping)):
        saved(text)
    np.testing.assert_allclose(saved(text, decimal=decimal).values, whole)


@pytest.mark.parametrize("text", ["1.250,12.500\n" * 3, "1,250;12,500\n" * 3])
def test_three_decimals_are_not_thousands(saved, text):
    np.testing.assert_allclose(saved(text).values, [[1.25, 12.5]] * 3)


@pytest.mark.parametrize("separator", [",", " "])
def test_an_index_is_not_thousands(saved, separator):
    values = np.linspace(100.5, 900.5, 41)[:, None]
    np.testing.assert_allclose(saved(lines(values, repr, separator, range(1, 42))).values, values)


def test_a_later_block_that_is_wider_is_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text(lines(FRAMES[:6, 1:]) + lines(FRAMES[6:]))
    with pytest.raises(eb.InputError, match="line 1: expected 40 cells"):
        list(table_blocks(path, Source(), 6))


def test_text_deep_in_a_long_table_is_named_without_a_warning(tmp_path):
    (tmp_path / "a.csv").write_text(lines(np.ones((1, 208))) * 5000 + "1," * 207 + "oops\n")
    with pytest.raises(eb.InputError, match="line 5001, column 208"):
        eb.load(tmp_path / "a.csv", SETUP)
