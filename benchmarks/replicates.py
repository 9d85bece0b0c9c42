"""Running many seeded replicates so that an interrupted benchmark carries on where it stopped."""

import json
from pathlib import Path

from eitbayes.parallel.resources import resources
from eitbayes.progress import silent


def add_options(parser):
    parser.add_argument("--logs", default="benchmark-logs", help="delete it to start afresh")
    parser.add_argument("--scheduler", help="a Dask scheduler's address, in place of local cores")


def log_file(name, options):
    return Path(options.logs, f"{name}.jsonl")


def logged(name, options):
    """The results so far, by seed. This only reads, so the benchmark may still be running."""
    log = log_file(name, options)
    # A line that a kill cut short has no line end, and is done again.
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return dict(json.loads(line) for line in lines)


def replicates(function, count, name, options, first=0):
    """`function(seed)` for `count` seeds from `first`. Each result is appended to a log at once."""
    log, done, seeds = log_file(name, options), logged(name, options), range(first, first + count)
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text("".join(json.dumps(each) + "\n" for each in done.items()))
    waiting = [seed for seed in seeds if seed not in done]
    with resources(silent, options.scheduler) as mapper:
        for seed, result in zip(waiting, mapper(function, waiting), strict=True):
            done[seed] = result
            with log.open("a") as file:
                file.write(json.dumps([seed, result]) + "\n")
    return [done[seed] for seed in seeds]
