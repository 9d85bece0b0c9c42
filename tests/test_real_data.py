"""The public recordings. benchmarks/recordings.py samples them all; here a few are sampled."""

import numpy as np
import pytest
from scipy.io import loadmat
from tanks import assert_objects, changed

import eitbayes as eb
from eitbayes.setup.builtin import BUILT_IN

# Model-labelled from the photographs, to about 0.01 m.
KIT4 = {
    "1_0": [],
    "1_4": [("conductive", (-0.008, 0.042))],
    "3_2": [("resistive", c) for c in [(-0.073, 0.039), (0.058, 0.070), (0.038, -0.069)]],
    "4_1": [("conductive", (-0.014, 0.094)), ("resistive", (0.043, -0.041))],
}


def kit4(data, case):
    return data / "kit4" / f"datamat_{case}.mat"


@pytest.mark.parametrize("reference", ["1_0", None])
@pytest.mark.parametrize("case", KIT4)
def test_the_map_finds_the_kit4_objects(data, case, reference):
    found = eb.reconstruct(
        kit4(data, case), "kit4", reference and kit4(data, reference), method="map"
    )
    assert_objects(found.objects, KIT4[case], within=0.02)
    assert np.median(found.arrays("map", "conductivity_at_probes")) == pytest.approx(
        0.019, rel=0.05
    )


def test_the_posterior_finds_the_metal_and_the_plastic(data):
    found = eb.reconstruct(kit4(data, "4_1"), "kit4", kit4(data, "1_0"))
    assert found.converged
    assert_objects(found.objects, KIT4["4_1"], within=0.02)


def test_the_built_in_protocol_is_the_one_in_the_kit4_files(data):
    from_file = eb.load(kit4(data, "1_0"), "kit4")
    from_array = eb.load(loadmat(kit4(data, "1_0"))["Uel"], "kit4")
    np.testing.assert_array_equal(from_array.voltages, from_file.voltages)
    np.testing.assert_allclose(from_array.protocol.currents, from_file.protocol.currents)
    np.testing.assert_array_equal(from_array.protocol.weights, from_file.protocol.weights)


def test_a_ktc2023_target_with_missing_readings(data):
    folder = data / "ktc2023" / "level3"
    found = eb.reconstruct(folder / "data.mat", "ktc2023", folder / "ref.mat", method="map")
    assert found.units == "S"
    assert (~found.protocol.missing).sum() == 1404
    assert found.arrays("map", "reference_conductivity")[0] == pytest.approx(0.745e-3, rel=0.03)
    truth = loadmat(folder / "truth.mat")["truth"]
    assert (found.images(256)["labels"] == truth)[truth > 0].mean() > 0.9


@pytest.mark.parametrize("reference", ["1_0", None])
@pytest.mark.parametrize("fault", ["shuffled", "swapped leads", "narrow electrodes"])
def test_a_wrong_kit4_setup_does_not_fit(data, fault, reference):
    order = {"shuffled": np.random.default_rng(0).permutation(16), "swapped leads": np.arange(16)}
    order["swapped leads"][[2, 9]] = 9, 2
    right = eb.load(kit4(data, "4_1"), "kit4")
    columns = order.get(fault, np.arange(16))
    protocol = eb.Protocol(
        right.protocol.currents[:, columns], right.protocol.measurements[:, columns]
    )
    setup = changed(BUILT_IN["kit4"], electrodes={"width": 0.025 if fault in order else 0.0025})
    empty = reference and eb.load(kit4(data, reference), "kit4").voltages
    assert not eb.reconstruct(right.voltages, setup, empty, protocol=protocol, method="map").fits
