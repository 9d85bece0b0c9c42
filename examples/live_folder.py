"""Follow a folder that an instrument is writing to, and redraw as its frames arrive.

    python examples/live_folder.py FOLDER setup.toml water.csv

Each file is one frame. With no arguments, a simulated instrument carries a rod round a tank.
"""

import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from matplotlib import pyplot

import eitbayes as eb

TANK = {
    "body": {"shape": "disc", "radius": 0.1, "depth": 0.05},
    "electrodes": {"count": 16, "width": 0.015, "first_angle": 90, "direction": "clockwise"},
    "protocol": {"drive": "adjacent", "current": 0.001},
}
PATH = [[0.05 * np.cos(turn), 0.05 * np.sin(turn)] for turn in np.linspace(0, 1.5, 6)]


def arrivals(folder, patience):
    """Each file once it has stopped growing, until there is none for `patience` seconds."""
    sizes, done, last = {}, set(), time.monotonic()
    while time.monotonic() < last + patience:
        waiting = [x for x in Path(folder).glob("[!.]*") if x.is_file() and x not in done]
        for file in sorted(waiting, key=lambda each: (each.stat().st_mtime, each.name)):
            before, sizes[file] = sizes.get(file), file.stat().st_size
            if not before or before != sizes[file]:
                break
            done.add(file)
            yield file
            last = time.monotonic()
        time.sleep(0.02)


def follow(folder, setup, reference, patience=10.0):
    """Draw each frame, and return the last one's state."""
    tracker, (figure, ax), state = eb.Tracker(setup, reference), pyplot.subplots(), None
    for file in arrivals(folder, patience):
        state = tracker.update(file)
        ax.clear()
        ax.set_title(f"{file.name}: {state.trouble or 'σ / σ_ref − 1'}", parse_math=False)
        if not state.trouble:
            images = state.images(64)
            ax.pcolormesh(
                images["x"], images["y"], images["change"], cmap="RdBu_r", vmin=-1, vmax=1
            )
            ax.set_aspect("equal")
        for each in state.objects:
            ax.annotate(each["track"], each["centre"][:2], color="w")
        figure.canvas.draw_idle()
        figure.canvas.flush_events()
    return state


def pretend(folder):
    """Start an instrument, and return its reference."""
    rod = {"shape": "circle", "radius": 0.015, "conductivity": 1e-3}
    pairs = [
        eb.simulate({"background": 0.5, "shapes": [rod | {"centre": at}]}, TANK, seed=seed)
        for seed, at in enumerate(PATH)
    ]

    def write():
        for number, (frame, _) in enumerate(pairs):
            np.savetxt(Path(folder, f"{number}.csv"), frame.voltages[~frame.protocol.missing])
            time.sleep(0.1)

    threading.Thread(target=write).start()
    return pairs[0][1]


if __name__ == "__main__":
    pyplot.ion()
    with tempfile.TemporaryDirectory() as scratch:
        follow(*sys.argv[1:4] or (scratch, TANK, pretend(scratch)))
