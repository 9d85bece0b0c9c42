"""Score a folder of KTC2023 targets by the challenge's measure.

    python benchmarks/ktc2023.py ../shared/data/ktc2023 [--method map]
    python benchmarks/ktc2023.py ../shared/data/ktc2023/training --levels 1 4 7

A target is any dataN.mat (or data.mat) with a ref.mat beside it. Its truth is trueN.mat,
truthN.mat or N_true.mat, in the same folder or else in the one whose name has the same number.
Folders named "training" inside the given one are passed over.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path

import numpy as np
from scipy.io import loadmat, savemat
from timing import eitbayes

import eitbayes as eb

PIXELS = 256


def score(truth, labels):
    """The mean structural similarity of the two classes, for (256, 256) images of 0, 1 and 2."""
    if np.shape(labels) != (PIXELS, PIXELS):
        return 0.0
    offsets = np.subtract.outer(np.arange(PIXELS), np.arange(PIXELS))
    window = np.exp(-(offsets**2) / (2 * 80**2)) * (np.abs(offsets) <= 160)
    window /= window.sum(axis=1, keepdims=True)
    similarities = []
    for kind in (1, 2):
        t, r = (np.abs(np.asarray(each, float) - kind) < 0.1 for each in (truth, labels))
        mean_t, mean_r, mean_both = (window @ each @ window.T for each in (t, r, t & r))
        variances = mean_t - mean_t**2 + mean_r - mean_r**2
        similarities.append(
            (2 * mean_t * mean_r + 1e-4)
            * (2 * (mean_both - mean_t * mean_r) + 9e-4)
            / ((mean_t**2 + mean_r**2 + 1e-4) * (variances + 9e-4))
        )
    return float(np.mean(similarities))


def targets(folder):
    """Pairs of a recording and its truth's file."""
    for data in sorted(folder.rglob("data*.mat")):
        if "training" in data.relative_to(folder).parts:
            continue
        number = data.stem.removeprefix("data")
        names = (f"true{number}.mat", f"truth{number}.mat", f"{number}_true.mat")
        found = [path for name in names for path in folder.rglob(name)]
        level = re.findall(r"\d+", data.parent.name)
        found = [path for path in found if path.parent == data.parent] or [
            path for path in found if re.findall(r"\d+", path.parent.name) == level
        ]
        if len(found) != 1:
            raise SystemExit(f"{data}: expected one truth, found {len(found)}")
        yield data, found[0]


def at_level(data, level, out):
    """Write a recording with the readings that the challenge's `level` removes as NaN."""
    stored, gone = loadmat(data), 2 * (level - 1)
    readings = stored["Uel"].reshape(stored["Inj"].shape[1], -1)
    readings[stored["Inj"][:gone].any(axis=0)] = readings[:, :gone] = np.nan
    savemat(out, {"Inj": stored["Inj"], "Mpat": stored["Mpat"], "Uel": readings.reshape(-1, 1)})
    return out


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--prior", default="auto")
    parser.add_argument("--method", default="mcmc")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--levels", type=int, nargs="*", help="remove electrodes as these do")
    parser.add_argument("--keep", type=Path, help="a folder for each target's images and truth")
    options, total = parser.parse_args(), []
    for data, truth_file in targets(options.folder):
        truth = loadmat(truth_file)["truth"]
        for level in options.levels or [None]:
            name = "-".join(data.relative_to(options.folder).with_suffix("").parts)
            name += f"-level{level}" * bool(level)
            with tempfile.TemporaryDirectory() as out:
                run = eitbayes(
                    "run", at_level(data, level, Path(out, "data.mat")) if level else data,
                    "--reference", data.with_name("ref.mat"), "--setup", "ktc2023", "--out", out,
                    "--prior", options.prior, "--method", options.method, "--seed", options.seed,
                )  # fmt: skip
                objects = json.loads(Path(out, "summary.json").read_text())["objects"]
                # A run that gives no answer scores nothing.
                images = eb.Result.open(out).images(PIXELS) if run.status == 0 else {}
            total.append(score(truth, images.get("labels")))
            if options.keep:
                options.keep.mkdir(parents=True, exist_ok=True)
                np.savez_compressed(options.keep / name, truth=truth, **images)
            print(
                f"{name:20} score {total[-1]:.3f}, {len(objects)} objects, status {run.status}, "
                f"{run.seconds:5.1f} s, {run.megabytes:4.0f} MB",
                flush=True,
            )
    print(f"total {sum(total):.3f} of {len(total)}")


if __name__ == "__main__":
    main()
