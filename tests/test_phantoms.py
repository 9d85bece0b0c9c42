"""Phantoms with permittivity."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.constants import epsilon_0
from tanks import changed, cli
from test_docs import blocks

import eitbayes as eb
from eitbayes.study.simulate import as_phantom

SMALL = changed(body={"refinement": 0.3})


@given(st.floats(0, 0.9), st.floats(1e-9, 1e-2))
def test_a_tissue_rises_from_its_conductivity_and_leads(alpha, time):
    tissue = {"background": 0.1, "cole_cole": [{"step": 1e4, "time": time, "alpha": alpha}]}
    relaxation = 1 / (2 * np.pi * time)
    values = [as_phantom(tissue | {"frequency": x * relaxation}).empty for x in (1e-6, 1, 100)]
    assert (np.diff(np.real([0.1, *values])) >= 0).all()
    assert min(np.imag(values)) > 0
    # At its own frequency, a term has half its step, and a loss that `alpha` lessens.
    loss = np.tan((1 - alpha) * np.pi / 4)
    assert values[1] == pytest.approx(0.1 + epsilon_0 * 5e3 / time * (loss + 1j))


def test_a_uniform_dielectric_reads_as_its_admittivity():
    liquid = {"background": 0.01, "contact_impedance": 1e-7}
    plain = eb.simulate(liquid, SMALL, noise=0)[0]
    found = eb.simulate(liquid | {"permittivity": 80}, SMALL, noise=0, frequency=1e6)[0]
    factor = 0.01 / (0.01 + 2j * np.pi * 1e6 * 80 * epsilon_0)
    np.testing.assert_allclose(found.phasors, factor * plain.voltages, rtol=1e-5)
    assert (plain.phasors, found.frequency) == (None, 1e6)
    with pytest.raises(eb.InputError, match="need a frequency"):
        eb.simulate(liquid | {"permittivity": 80}, SMALL)


def test_the_manuals_tissue_is_written_as_complex_readings(rig):
    Path("tissue.toml").write_text(*blocks("simulation.md", "toml"))
    command = "simulate tissue.toml --setup rig.toml --noise 0"
    assert cli(f"{command} --out a.npz --reference b.npz").exit_code == 0
    data, water = (eb.load(name, "rig.toml").phasors for name in ("a.npz", "b.npz"))
    assert np.nanmax(np.abs(np.angle(data * water.conj()))) > 0.01
    assert "no permittivity" in cli(f"{command} --count 1 --out a.h5").output
