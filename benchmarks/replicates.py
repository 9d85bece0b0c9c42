"""Running many seeded replicates so that an interrupted benchmark carries on where it stopped."""

import json
from pathlib import Path

from eitbayes.parallel.resources import resources
from eitbayes.progress import silent


def add_options(parser):
    parser.add_argument("--logs", default="benchmark-logs", help="delete it to start afresh")
    parser.add_argument("--scheduler", help="a Dask scheduler's address, in place of local cores")


def replicates(function, count, name, options):
    """`function(seed)` for each seed below `count`. Each result is appended to a log at once."""
    log = Path(options.logs, f"{name}.jsonl")
    log.parent.mkdir(parents=True, exist_ok=True)
    # A line that a kill cut short has no line end, and is done again.
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    log.write_text("".join(line + "\n" for line in lines))
    done = dict(json.loads(line) for line in lines)
    waiting = [seed for seed in range(count) if seed not in done]
    with resources(silent, options.scheduler) as mapper:
        for seed, result in zip(waiting, mapper(function, waiting), strict=True):
            done[seed] = result
            with log.open("a") as file:
                file.write(json.dumps([seed, result]) + "\n")
    return [done[seed] for seed in range(count)]
