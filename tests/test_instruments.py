"""Instruments' own files, written here from their published layouts."""

import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tanks import PHANTOM, SETUP, changed, cli

import eitbayes as eb
from eitbayes.io.read import read
from eitbayes.setup.source import Source
from eitbayes.study import frame_reader
from eitbayes.study.init import setup_text
from eitbayes.study.setups import as_setup

SETUPS = Path(__file__).parents[1] / "examples" / "setups"
BARE = {name: SETUP[name] for name in ("body", "electrodes")}
BELT = changed(BARE, electrodes={"count": 32, "width": 0.008})
PATIENT = "Mustermann"
ROTATING = eb.named_protocol(16, rotating=True)


def draeger(frames, version=51):
    """From (frame, 208) in V. Where a frame has room for both parts, each holds half."""
    header = f"\r\n---Draeger EIT-Software---\r\nName: {PATIENT}\r\nFramerate [Hz]:    50\r\n"
    size, share = {31: (4112, 1.0), 32: (5200, 0.5), 51: (5495, 0.5)}[version]
    values = np.zeros((len(frames), 700))
    values[:, 1:209], values[:, 323:531] = share * frames / 0.00098242, -frames / 2 / 0.00019607
    body = values.view(np.uint8)[:, :size].tobytes()
    return struct.pack("<II", version, len(header)) + header.encode() + body


def sentec(counts, version=3):
    """From complex whole numbers (frame, 1024), 20 ms apart. Format 4 gets events between."""
    if version == 3:
        parts = [struct.pack(">I16xI", 3, len(counts)), PATIENT.encode().ljust(2240)]
    else:
        parts = [struct.pack("<II16xI", 4, 100, len(counts)), PATIENT.encode().ljust(72)]
    for number, frame in enumerate(counts):
        time, payload = 10**12 + 20 * number, frame.view(float).astype("<i4").tobytes()
        if version == 3:
            parts += [struct.pack(">qI", time, 8552)]
        else:
            parts += [struct.pack("<qIII", time, 1, 4, 7), struct.pack("<qII", time, 0, 8552)]
        parts += [bytes(328), payload, bytes(32)]
    return b"".join(parts)


def sciospec(potentials, header, channels=range(1, 17)):
    """From (16 injections, channel) in V."""
    lines, channels = [str(len(header) + 1), *header], list(channels)
    for k, row in enumerate(potentials):
        lines += [f"{channels[k]} {channels[(k + 1) % 16]}", "\t".join(f"{v}\t0.0" for v in row)]
    return "\n".join(lines) + "\n"


def sweep(hertz=1e4):
    return [PATIENT, "2020.07.08. 14:20:15", str(hertz), str(hertz), "0", "1", "0.001", "25.0"]


def in_file_order(recording):
    return recording.voltages[~recording.protocol.missing]


@pytest.fixture(scope="module")
def magnitudes():
    """(2, 208) in rotating order: water, and then the two objects."""
    found = eb.simulate(PHANTOM, changed(protocol={"order": "rotating"}), noise=0.001)
    return np.abs([in_file_order(each) for each in found[::-1]])


@pytest.fixture(scope="module")
def potentials(recordings):
    mesh, drives = recordings[0].mesh, recordings[0].protocol.currents
    contacts = np.linspace(0.01, 0.03, 16)
    model = eb.ForwardModel(mesh, eb.Protocol(drives, np.eye(16) - 1 / 16), contacts)
    return model.voltages(np.ones(len(mesh.cells)))


@pytest.mark.parametrize("version", [31, 32, 51])
def test_draeger(tmp_path, magnitudes, version):
    (tmp_path / "a.eit").write_bytes(draeger(magnitudes, version))
    found = eb.load(tmp_path / "a.eit", changed(BARE, data={"frames": 2}))
    np.testing.assert_allclose(in_file_order(found), magnitudes[1])
    np.testing.assert_array_equal(found.protocol.weights, ROTATING.weights)
    assert (found.frames, found.units, found.warnings) == (2, "relative", ())
    for setup in (SETUP, changed(BARE, data={"gain": 146})):
        (note,) = eb.load(tmp_path / "a.eit", setup).warnings
        assert "leaves it relative" in note


def test_a_draeger_series_has_its_rate_and_no_name(rig, magnitudes):
    Path("a.eit").write_bytes(draeger(magnitudes[[0, 0, 1]]))
    result = eb.series("a.eit", BARE, 1)
    np.testing.assert_allclose(result.time, [0, 0.02, 0.04])
    assert result.at([[-0.04, 0.035]], [3])["ratio"] > 1.5
    assert PATIENT not in str(result.settings) + str(result.summary) + setup_text("a.eit")


@pytest.mark.parametrize("version", [3, 4])
def test_sentec(tmp_path, version):
    counts = np.random.default_rng(0).integers(-(10**6), 10**6, 1024) * np.c_[[1, 2, 3]] * (3 + 4j)
    (tmp_path / "a.eit").write_bytes(sentec(counts, version))
    found = eb.load(tmp_path / "a.eit", changed(BELT, data={"frames": 3}))
    skipping = eb.named_protocol(32, "skip 4", "skip 4")
    expected = np.where(skipping.missing, np.nan, counts[2].real.reshape(32, 32))
    np.testing.assert_allclose(found.voltages, expected * 5 / 3 * 2.048 / (2**20 * 360_000))
    np.testing.assert_array_equal(found.protocol.currents, skipping.currents)
    np.testing.assert_allclose(read(tmp_path / "a.eit", Source()).times, [0, 0.02, 0.04])
    stated = BELT | {"protocol": {"drive": "skip 2", "measure": "skip 2", "current": "unknown"}}
    assert eb.load(tmp_path / "a.eit", stated).protocol.currents[0].argmin() == 3


def test_sheffield(tmp_path):
    gains = dict(enumerate([849, 213, 87, 45, 28, 21, 19, 21, 28, 45, 87, 213, 849], 2))
    pairs = [(d, m) for d in range(1, 17) for m in range(d + 2, 17) if (d, m) != (1, 16)]
    np.array([(100 * d + m) / gains[m - d] for d, m in pairs], "<f4").tofile(tmp_path / "a.RAW")
    found = eb.load(tmp_path / "a.RAW", changed(BARE, data={"exclude_readings": [3]}))
    expected = np.full((16, 16), np.nan)
    for d, m in pairs[:2] + pairs[3:]:
        expected[d - 1, m - 1] = 100 * d + m
    np.testing.assert_allclose(found.voltages, expected, rtol=1e-6)
    assert found.dropped == 1


def test_a_get_file_of_104_readings(tmp_path, magnitudes):
    drives = np.repeat(np.arange(16), 13)
    later = ROTATING.weights[~ROTATING.missing].argmax(axis=1) < drives
    frame = np.r_[np.where(later, 0, magnitudes[1]), np.full(13, 1 / 0.00512), np.zeros(35)]
    frame.astype("<f4").tofile(tmp_path / "a.get")
    found = eb.load(tmp_path / "a.get", BARE)
    np.testing.assert_allclose(in_file_order(found), magnitudes[1][~later], rtol=1e-6)
    checked = eb.check(found)
    assert (checked.notes, checked.understood["Readings"][:15]) == ([], "104 of 104 used")


def ohm(recording, columns="u/mV i/mA"):
    """The readings in shuffled rows, with a current of their own each."""
    rng, protocol = np.random.default_rng(0), recording.protocol
    drives, reads = np.repeat(protocol.currents, 13, axis=0), protocol.weights[~protocol.missing]
    ends = [end(each, axis=1) + 1 for each in (drives, reads) for end in (np.argmax, np.argmin)]
    current = rng.choice([0.5, 5.0], 208)
    rows = rng.permutation(np.c_[*ends, 1e3 * in_file_order(recording) * current, current])
    angles = np.radians(90 - 22.5 * np.arange(16))
    lines = ["16# Number of sensors", "# x y z"]
    lines += [f"{0.1 * np.cos(each)} {0.1 * np.sin(each)} 0" for each in angles]
    lines += ["208", f"#a b m n {columns}", *("\t".join(map(str, row)) for row in rows)]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    "body", [SETUP["body"], {"shape": "polygon", "smooth": True, "depth": 0.05}]
)
def test_an_ohm_file_places_the_electrodes(rig, recordings, body):
    Path("a.ohm").write_text(ohm(recordings[1]))
    tables = {"body": body, "electrodes": {"width": 0.015}}
    found = eb.check("a.ohm", tables)
    assert (found.notes, found.background) == ([], pytest.approx(0.5, rel=0.02))
    expected = recordings[1].mesh.electrode_centres
    np.testing.assert_allclose(found.mesh.electrode_centres, expected, atol=3e-4)
    with pytest.raises(eb.InputError, match="already divided"):
        eb.load("a.ohm", tables | {"protocol": {"current": 1e-3}})


def test_the_setup_that_init_writes_for_an_ohm_file(rig, recordings):
    Path("a.ohm").write_text(ohm(recordings[1]))
    text = setup_text("a.ohm").replace("# depth =", "depth = 0.05")
    Path("a.toml").write_text(text.replace("# width =", "width = 0.015"))
    assert eb.load("a.ohm", "a.toml").protocol.shape == (16, 13)
    stated = eb.load("a.ohm", changed(BARE, electrodes={"first_angle": 0}))
    assert stated.mesh.electrode_centres[0] == pytest.approx([0.1, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: text.rindex("\t")], "line 228: expected 6 numbers"),
        (lambda text: "\n".join(text.splitlines()[:100]), "expected 208 readings, found 80"),
        (lambda text: text.replace("\n208\n", "\n200\n"), "more than the 200 readings"),
        (lambda text: text.replace("u/mV", "ip"), "expected a column r"),
        (lambda text: text.replace("i/mA", "i/furlong"), "expected a unit"),
    ],
)
def test_a_broken_ohm_file_is_named(tmp_path, recordings, spoil, message):
    (tmp_path / "a.ohm").write_text(spoil(ohm(recordings[1])))
    with pytest.raises(eb.InputError, match=message):
        eb.load(tmp_path / "a.ohm", BARE)


def test_sciospec_files_old_rearranged_and_copied_by_a_mac(tmp_path, potentials):
    lists = [",".join(map(str, range(first, 33))) for first in (17, 1)]
    modern = ["2", *sweep(), "0", *"11111", *(f"MeasurementChannels: {each}" for each in lists)]
    (tmp_path / "old.eit").write_text(sciospec(potentials, sweep()))
    (folder := tmp_path / "frames").mkdir()
    second_port = sciospec(np.pad(potentials, ((0, 0), (16, 0))), modern, range(17, 33))
    (folder / "Frame_1.eit").write_text(second_port)
    (folder / "._Frame_1.eit").write_bytes(b"\0\5\26\7")
    for path in (tmp_path / "old.eit", folder):
        found = eb.load(path, BARE)
        np.testing.assert_allclose(found.voltages, potentials - np.roll(potentials, -1, axis=1))
        assert (found.frames, found.protocol.currents.max()) == (1, 0.001)
    assert read(folder, Source()).rate == 25


def test_a_reference_at_another_frequency_is_named(tmp_path, potentials):
    for name, hertz in (("a.eit", 1e4), ("b.eit", 1e5)):
        (tmp_path / name).write_text(sciospec(potentials, sweep(hertz)))
    (note,) = eb.check(tmp_path / "a.eit", BARE, tmp_path / "b.eit").notes
    assert "another frequency: 100 kHz against the recording's 10 kHz" in note
    with pytest.raises(eb.InputError, match="same currents and frequency"):
        eb.load(tmp_path, BARE)


def test_a_damaged_sciospec_header_is_not_quoted(tmp_path, potentials):
    (tmp_path / "a.eit").write_text(sciospec(potentials, sweep()[::-1]))
    with pytest.raises(eb.InputError, match="damaged") as refusal:
        eb.load(tmp_path / "a.eit", BARE)
    assert PATIENT not in str(refusal.value)


# Each file, where its frames start, and their size if a cut between two of them cannot show.
BINARY = {
    "draeger.eit": (draeger(np.ones((3, 208))), 5495),
    "sentec-3.eit": (sentec(np.ones((3, 1024), complex)), None),
    "sentec-4.eit": (sentec(np.ones((3, 1024), complex), 4), None),
    "sheffield.raw": (np.ones(3 * 104, "<f4").tobytes(), 416),
    "goettingen.get": (np.ones(3 * 256, "<f4").tobytes(), 1024),
}


@pytest.mark.parametrize("name", BINARY)
@given(draw=st.data())
def test_a_file_that_lost_bytes_is_refused(tmp_path_factory, name, draw):
    (whole, frame_size), path = BINARY[name], tmp_path_factory.getbasetemp() / name
    start = draw.draw(st.integers(0, len(whole) - 1))
    stop = draw.draw(st.just(len(whole)) | st.integers(start + 1, len(whole)))
    if frame_size is None or (stop - start) % frame_size:
        path.write_bytes(whole[:start] + whole[stop:])
        with pytest.raises(eb.InputError, match=r"truncated|damaged") as refusal:
            read(path, Source())
        assert PATIENT not in str(refusal.value)


@pytest.mark.parametrize("name", BINARY)
@given(place=st.integers(0, 40) | st.integers(0, 30_000), junk=st.binary(min_size=1, max_size=16))
def test_overwritten_bytes_give_numbers_or_a_refusal(tmp_path_factory, name, place, junk):
    whole, path = BINARY[name][0], tmp_path_factory.getbasetemp() / name
    place %= len(whole) - len(junk)
    path.write_bytes(whole[:place] + junk + whole[place + len(junk) :])
    try:
        assert not np.isinf(read(path, Source()).values).any()
    except eb.InputError as error:
        refusal = error
    else:
        return
    assert isinstance(refusal.__cause__, eb.InputError), "a cause in our own words"
    assert PATIENT not in str(refusal)


def test_a_damaged_frame_ends_the_command_with_its_number(rig, magnitudes):
    frames = magnitudes[[0, 0, 0]]
    frames[1, 7] = np.nan
    Path("a.eit").write_bytes(draeger(frames))
    done = cli("check a.eit --setup rig.toml")
    assert (done.exit_code, "frame 2 is damaged" in done.stderr) == (2, True)


def test_a_long_draeger_file_is_averaged_in_the_memory_of_a_short_one(rig, magnitudes, monkeypatch):
    monkeypatch.setattr(frame_reader, "BLOCK", 100)
    frames = magnitudes[0] * np.random.default_rng(0).normal(1, 0.01, (5003, 208))
    peaks, setup = [], as_setup(BARE)
    for count in (500, 5003):
        Path("a.eit").write_bytes(draeger(frames[:count]))
        tracemalloc.start()
        found = eb.load("a.eit", setup)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
    assert (found.frames, found.averaged, found.changing) == (5003, 5003, False)
    np.testing.assert_allclose(in_file_order(found), frames.mean(axis=0))
    np.testing.assert_allclose(found.variance[~ROTATING.missing], frames.var(0, ddof=1) / 5003)
    frames[3000:3020] = magnitudes[1]
    Path("a.eit").write_bytes(draeger(frames))
    assert eb.load("a.eit", setup).changing


@pytest.mark.parametrize(
    ("file", "setup", "frames", "readings"),
    [
        ("lungs/ID_SC_10_60.eit", "chest-16", 60, 208),
        ("lungs/1-control.RAW", "chest-16", 241, 104),
        ("lungs/CHB_pig06-ref.get", "chest-16", 1320, 104),
        ("lungs/r-phantom.eit", "chest-32", 100, 928),
        ("lungs/landquart_data_2014.mat", "landquart", 310, 736),
        ("tanks/hollow_limetree.ohm", "trunk", 1, 264),
    ],
)
def test_the_public_files(data, file, setup, frames, readings):
    found = eb.load(data / file, SETUPS / f"{setup}.toml")
    assert (found.frames, np.isfinite(found.voltages).sum()) == (frames, readings)
    assert eb.check(found).passed
