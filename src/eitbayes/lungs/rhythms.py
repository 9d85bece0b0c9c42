"""The breaths and the heartbeat of one recording, as weights on its frames.

An image is then a weighted sum of the frames' log conductivity. Every sign is that of resistivity,
so air coming in is positive.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

from eitbayes.arrays import Array, Indices
from eitbayes.results.cycles import cycles

STAGES = 11  # of an inspiration, from its start to its end
_PULSES = (40 / 60, 220 / 60)  # in Hz
_HARMONICS = 10  # of breathing, which are taken out before the pulse is sought
_LINE = 0.04  # in Hz: the width of a steady pulse's line
_CLEAR = 4.0  # times the median power
_BAND = 0.3  # the share by which the pulse may wander


class Breaths(NamedTuple):
    """Places (breath, 3) among the frames: the start, the end of inspiration, and the end."""

    places: Indices
    waveform: Array

    @classmethod
    def of(cls, waveform: Array) -> "Breaths":
        """From the waveform (frame,) of the readings, NaN where a frame has no answer."""
        return cls(cycles(waveform), waveform)

    def rate(self, time: Array) -> float | None:
        """Breaths a minute, given the frames' times in s. A pause is left out."""
        if not len(self.places):
            return None
        periods = np.diff(time[self.places[:, 1] if len(self.places) > 1 else self.places[0, ::2]])
        usual = np.abs(periods / np.quantile(periods, 0.5, method="lower") - 1) < 0.5
        return float(60 / periods[usual].mean())

    def weights(self) -> Array:
        """(2 + STAGES, frame): the tidal change, the end of expiration, and the way up."""
        count, places = len(self.waveform), self.places
        if not len(places):
            low, high = np.nanargmin(self.waveform), np.nanargmax(self.waveform)
            places = np.array([[low, high, low]])
        # A breath that the recording cuts short would count for too little.
        whole = (places[:, 0] > 0) & (places[:, 2] < count - 1)
        places = places[whole] if whole.any() else places
        weights, known = np.zeros((2 + STAGES, count)), np.flatnonzero(~np.isnan(self.waveform))
        weights[1] = np.bincount(places[:, ::2].ravel(), minlength=count) / 2
        weights[0] = np.bincount(places[:, 1], minlength=count) - weights[1]
        for stage, moments in enumerate(np.linspace(places[:, 0], places[:, 1], STAGES), 2):
            between = np.interp(moments, known, np.arange(len(known)))
            before = np.minimum(between.astype(int), len(known) - 2)
            np.add.at(weights[stage], known[before], 1 - (between - before))
            np.add.at(weights[stage], known[before + 1], between - before)
        return -weights / len(places)

    def regressors(self) -> Array:
        """(frame, k): what follows the breaths, whatever their depth and shape."""
        frames, peaks = np.arange(len(self.waveform)), self.places[:, 1]
        columns = [np.ones(len(frames))]
        if len(peaks) > 2:
            period = np.median(np.diff(peaks))
            ends = np.r_[peaks[0] - len(frames), peaks, peaks[-1] + len(frames)]
            turns = np.r_[
                -len(frames) / period, np.arange(len(peaks)), len(peaks) - 1 + len(frames) / period
            ]
            phase = 2 * np.pi * np.interp(frames, ends, turns)
            orders = np.arange(1, min(_HARMONICS, period // 2) + 1)[:, None]
            columns += [*np.cos(orders * phase), *np.sin(orders * phase)]
        return np.column_stack(columns)


class Pulse(NamedTuple):
    """`weights` (frame,) give the change from one end of a beat to the other."""

    rate: float  # a minute
    weights: Array


def find_pulse(changes: Array, breaths: Breaths, frames_a_second: float) -> Pulse | None:
    """The strongest clear line in the spectra of `changes` (frame, point), less the breathing."""
    count, known = len(changes), ~np.isnan(changes[:, 0])
    if frames_a_second < 3 * _PULSES[0] or count < 4 * frames_a_second / _PULSES[0]:
        return None
    frames = np.arange(count)
    filled = np.column_stack([np.interp(frames, frames[known], each[known]) for each in changes.T])
    # The image of a breath goes first, and then all that keeps time with the breaths.
    tidal = breaths.weights()[0] @ filled
    filled -= np.outer(filled @ tidal, tidal) / (tidal @ tidal + np.finfo(float).tiny)
    slow = signal.butter(4, 0.9 * _PULSES[0], "highpass", fs=frames_a_second, output="sos")
    filled, basis = signal.sosfiltfilt(slow, filled, axis=0), np.linalg.qr(breaths.regressors())[0]
    filled -= basis @ (basis.T @ filled)
    hertz, spectra = signal.periodogram(filled, frames_a_second, "hann", 4 * count, axis=0)
    power = ndimage.gaussian_filter1d(spectra.sum(axis=1), _LINE / hertz[1])
    plausible = (_PULSES[0] < hertz) & (hertz < _PULSES[1])
    peaks = signal.find_peaks(power, _CLEAR * np.median(power[plausible]))[0]
    if not (peaks := peaks[plausible[peaks]]).size:
        return None
    # The pulse quickens with each breath in, so its rate is the mean over a band.
    line = np.abs(hertz / hertz[peaks[power[peaks].argmax()]] - 1) < _BAND
    rate = np.average(hertz[line], weights=power[line])
    band = np.abs(np.fft.rfftfreq(count, 1 / frames_a_second) / rate - 1) < _BAND
    beats = np.fft.irfft(np.fft.rfft(filled, axis=0) * band[:, None], count, axis=0)
    leading = beats @ np.linalg.eigh(beats.T @ beats)[1][:, -1]
    wave = np.cos(np.angle(signal.hilbert(leading))) * known
    # Least squares for the wave's amplitude, beside the breathing.
    rows = basis[known]
    wave[known] -= rows @ np.linalg.lstsq(rows, wave[known])[0]
    return Pulse(float(60 * rate), 2 * wave / (wave @ wave))
