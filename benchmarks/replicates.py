"""Running many seeded replicates so that an interrupted benchmark carries on where it stopped."""

import json
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from eitbayes.cores import core_count


def replicates(function, count, log):
    """`function(seed)` for each seed below `count`. Each result is appended to the file `log`."""
    log = Path(log)
    log.parent.mkdir(parents=True, exist_ok=True)
    # A line that a kill cut short has no line end, and is done again.
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    log.write_text("".join(line + "\n" for line in lines))
    done = dict(json.loads(line) for line in lines)
    waiting = [seed for seed in range(count) if seed not in done]
    with ProcessPoolExecutor(core_count(), get_context("spawn")) as pool:
        for seed, result in zip(waiting, pool.map(function, waiting), strict=True):
            done[seed] = result
            with log.open("a") as file:
                file.write(json.dumps([seed, result]) + "\n")
    return [done[seed] for seed in range(count)]
