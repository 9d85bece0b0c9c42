"""How many wrong set-ups `check` refuses, and with the right cause, and how many sound ones.

    python benchmarks/wrong_setups.py [--first SEED] [--count N]

Each seed draws a body on a flawed rig, which is checked under its own set-up and under a wrong one.
Odd seeds have a reference. Where a refusal gives a line to write, that line must be the true one.
"""

import argparse
import tomllib
from collections import Counter

import numpy as np
from flawed_cases import ELECTRODES, FAMILIES, Tank, draw_body, draw_rig, noise_sd

import eitbayes as eb

KINDS = ["order", "drive", "count", "swap", "wiring"]
DRIVES = ["adjacent", "skip 1", "skip 2", "skip 3", "skip 4"]


def misstated(kind, setup, rng):
    """A wrong set-up, and a test of whether a refusal's words give the true cause."""

    def with_keys(table, **keys):
        return setup | {table: setup[table] | keys}

    def mends(words):
        if "write: " not in words:
            return False
        keys = tomllib.loads(f"keys = {{{words.split('write: ')[1].rstrip('.')}}}")["keys"]
        if "wiring" in keys:  # A mirrored or turned ring reads alike.
            steps = set(np.diff(keys["wiring"]) % ELECTRODES)
            return steps in ({1}, {ELECTRODES - 1})
        return keys.items() <= (setup["protocol"] | {"order": "fixed"}).items()

    if kind == "order":
        return with_keys("protocol", order="rotating"), mends
    if kind == "drive":
        drive = str(rng.choice([each for each in DRIVES if each != setup["protocol"]["drive"]]))
        return with_keys("protocol", drive=drive, measure=drive), mends
    if kind == "count":
        count = int(rng.choice([8, 12, 15, 17, 32]))
        angles = (360 / count * np.arange(count)).tolist()
        wrong = with_keys("electrodes", count=count, angles=angles, width=0.01)
        return wrong, lambda words: f"{ELECTRODES} electrodes" in words
    wiring = np.arange(1, ELECTRODES + 1)
    moved = rng.choice(ELECTRODES, 2 if kind == "swap" else rng.integers(3, 9), replace=False)
    wiring[moved] = np.roll(wiring[moved], 1)
    return with_keys("electrodes", wiring=wiring.tolist()), mends


def refusal(setup, voltages, reference):
    """The first fault, or None."""
    try:
        return next(iter(eb.check(voltages, setup, reference).faults), None)
    except eb.InputError as error:
        return str(error)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=20000)
    parser.add_argument("--count", type=int, default=50)
    options, tally = parser.parse_args(), Counter()
    for seed in range(options.first, options.first + options.count):
        rig_rng, body_rng, rng = np.random.default_rng(seed).spawn(3)
        rig, kind = draw_rig(rig_rng), KINDS[seed // 2 % len(KINDS)]
        family = FAMILIES[seed % len(FAMILIES)]
        tank = Tank(rig, draw_body(body_rng, family), refinement=1.4)
        clean = tank.recordings()
        noisy = clean + noise_sd(clean, rig.noise) * rng.normal(size=clean.shape)
        voltages, reference = noisy[:, ~tank.protocol.missing]
        wrong, is_true_cause = misstated(kind, rig.setup, rng)
        of_sound, of_wrong = (
            refusal(each, voltages, reference if seed % 2 else None) for each in (rig.setup, wrong)
        )
        right = bool(of_wrong) and is_true_cause(of_wrong)
        tally.update({"sound": bool(of_sound), kind: 1})
        tally.update({(kind, "refused"): bool(of_wrong), (kind, "right"): right})
        if of_sound:
            print(f"seed {seed}, {family}, sound: {of_sound}")
        if not right:
            print(f"seed {seed}, {family}, wrong {kind}: {of_wrong}")
    print(f"Sound set-ups refused: {tally['sound']} of {options.count}")
    for kind in KINDS:
        refused, right = tally[kind, "refused"], tally[kind, "right"]
        print(f"Wrong {kind}: {refused} of {tally[kind]} refused, {right} with the right cause")


if __name__ == "__main__":
    main()
