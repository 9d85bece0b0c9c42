"""What a release stored opens, reports and exports with the numbers that it gave then."""

import json
import lzma
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from released.write import PIXELS
from tanks import cli

import eitbayes as eb

STORED = sorted(Path(__file__).parent.glob("released/format-*/*.nc.xz"))


def numbers_in(text):
    return set(re.findall(r"-?\d+\.\d+(?:e-?\d+)?", text))


def test_every_kind_of_the_first_format_is_kept():
    kinds = {each.name.split(".")[0] for each in STORED if each.parent.name == "format-1"}
    assert kinds == {"smooth", "anomaly", "inclusions", "solid", "map", "series"}


@pytest.mark.parametrize("packed", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_released_result_keeps_its_numbers(packed, tmp_path, monkeypatch):
    def expected(ending):
        return packed.with_name(packed.name.replace("nc.xz", ending))

    monkeypatch.chdir(tmp_path)
    Path("old").mkdir()
    Path("old/result.nc").write_bytes(original := lzma.decompress(packed.read_bytes()))
    result, printed = eb.Result.open("old"), expected("txt").read_text("utf-8")
    summary = json.loads(expected("summary.json").read_text("utf-8"))
    assert {key: result.summary[key] for key in summary} == summary
    assert numbers_in(printed) <= numbers_in(str(result))

    assert cli("report old").exit_code == 0
    assert numbers_in(printed) <= numbers_in(Path("old/report.html").read_text("utf-8"))

    assert cli(f"export old images.npz --pixels {PIXELS}").exit_code == 0
    with np.load("images.npz") as found, np.load(expected("npz")) as released:
        for name, values in released.items():
            if values.dtype.kind == "f":
                np.testing.assert_allclose(found[name], values, 1e-5, 1e-6, err_msg=name)
            else:
                np.testing.assert_array_equal(found[name], values, err_msg=name)

    result.save("again")
    assert eb.Result.open("again").summary == result.summary
    if expected("regions.csv").exists():
        tables = (pd.read_csv(each) for each in ("again/regions.csv", expected("regions.csv")))
        pd.testing.assert_frame_equal(*tables, check_dtype=False)
    assert Path("old/result.nc").read_bytes() == original
