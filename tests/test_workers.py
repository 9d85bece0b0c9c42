"""Other processes, here or on a cluster, give the same draws as this one."""

import logging
import os
import queue
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import numpy as np
import psutil
import pytest
from tanks import SETUP, cli

import eitbayes as eb
from eitbayes import shipping
from eitbayes.cli.console import plain_errors
from eitbayes.errors import advice
from eitbayes.parallel import processes
from eitbayes.parallel.workers import _Cluster, workers
from eitbayes.progress import silent


@pytest.fixture(scope="module")
def cluster():
    """A real scheduler and two worker processes, on loopback."""
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as started,
        distributed.Client(started, set_as_default=False) as client,
    ):
        yield client


def test_a_worker_killed_in_mid_run_changes_no_draw(cluster, recordings, result):
    victims, seen = list(cluster.run(os.getpid).values())[:1], []

    def kill_one(status):
        seen.append(status.stage)
        if seen.count("Sampling") == 2 and victims:  # The next tasks are under way by then.
            threading.Timer(0.02, psutil.Process(victims.pop()).kill).start()

    found = eb.reconstruct(
        recordings[0], reference=recordings[1], scheduler=cluster, progress=kill_one
    )
    assert not victims
    assert found.tree["posterior"].equals(result.tree["posterior"])
    assert (
        found.settings["sampler_tuning"]["step_size"]
        == result.settings["sampler_tuning"]["step_size"]
    )


def test_a_cluster_shares_the_frames_of_a_series(cluster, rig, recordings):
    frames = np.array([each.voltages for each in recordings])[[0, 0, 1]]
    np.save("frames.npy", frames)
    command = "run frames.npy --setup rig.toml --series --reference 3 --out o --scheduler"
    assert cli(f"{command} {cluster.scheduler.address}").exit_code == 0
    assert eb.Result.open("o").tree["frames"].equals(eb.series(frames, SETUP, 3).tree["frames"])


def test_an_address_that_is_none_is_named(rig):
    pytest.importorskip("distributed")
    run = cli("run data.npy --setup rig.toml --out o --scheduler nonsense://127.0.0.1")
    assert (run.exit_code, "cannot connect" in run.output) == (2, True)


def mapped(function, values, *where):
    with workers(*where) as mapper:
        return list(mapper(function, values))


@pytest.fixture
def fragile(monkeypatch):
    """A scheduler that gives a task up at its second death, and has no workers yet."""
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("eitbayes.parallel.workers._SECONDS_BETWEEN_LOOKS", 0.05)
    with (
        ExitStack() as closing,
        distributed.LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"allowed_failures": 1}, silence_logs=logging.CRITICAL,
        ) as started,
        distributed.Client(started, set_as_default=False, timeout=2) as client,
    ):  # fmt: skip
        yield client
        if client.status != "running":  # The cluster would look for its scheduler for 30 s.
            brief = {"distributed.comm.timeouts.connect": 0.2}
            closing.enter_context(pytest.importorskip("dask").config.set(brief))


@pytest.fixture
def deadly(fragile, monkeypatch):
    """A function that does a task on new workers, of which the task kills the first few."""

    def perform(packed):  # It spares each worker the slow imports.
        return os._exit(1) if os.environ["FATE"] == "die" else "done"

    monkeypatch.setattr(processes, "perform", perform)
    command = [sys.executable, "-m", "distributed.cli.dask_worker", fragile.scheduler.address]
    command += ["--no-nanny", "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]

    def run(deaths):
        task = threads.submit(_Cluster(fragile, stack, silent).perform, b"")
        for fate in ["die"] * deaths + ["live"]:
            worker = subprocess.Popen(command, env=os.environ | {"FATE": fate})
            stack.enter_context(worker)
            stack.callback(worker.kill)
            if fate == "die":
                worker.wait(120)
        return task.result(120)

    with ExitStack() as stack:
        stack.callback((threads := ThreadPoolExecutor(1)).shutdown, wait=False)
        yield run


def test_a_task_outlives_ten_workers(deadly):
    assert deadly(10) == "done"


def test_a_task_that_keeps_killing_workers_is_given_up(deadly, monkeypatch):
    monkeypatch.setattr("eitbayes.parallel.workers._MOST_DEATHS", 1)
    with pytest.raises(eb.EitBayesError, match=r"2 workers died .* same checkpoint"):
        deadly(2)


def test_a_cluster_without_workers_and_a_lost_scheduler_are_named(fragile, capsys):
    stages = queue.Queue()
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(plain_errors()(mapped), abs, [1, 2], fragile, stages.put)
        try:
            assert "Waiting for a worker" in stages.get(timeout=60).stage
        finally:
            fragile.sync(fragile.cluster.scheduler.close)
        assert run.exception(60).exit_code == 3
    assert re.search(r"error: .* scheduler was lost.* --resume", capsys.readouterr().err)


def test_tasks_know_whether_a_command_is_calling(on_two_cores):
    def task(seconds):
        time.sleep(seconds)
        return advice("--option", "argument")

    with plain_errors():
        assert set(on_two_cores(mapped, task, [0.1] * 4)) == {"--option"}
    assert set(on_two_cores(mapped, task, [0.1] * 4)) == {"argument"}


def test_local_workers_take_tasks_and_raise_their_errors(on_two_cores):
    def task(seconds):
        time.sleep(seconds)
        return os.getpid()

    assert len(set(on_two_cores(mapped, task, [0.1] * 4))) == 2
    with pytest.raises(ValueError, match="non-negative"):
        on_two_cores(mapped, task, [0.1, -1])


def test_a_worker_that_keeps_a_large_model_is_not_restarted(on_two_cores):
    def keep_large():
        sys.large_model = np.ones(50_000_000)  # Loky takes 300 MB for a leak by default.
        time.sleep(1.1)  # It looks once a second.
        return os.getpid()

    pool = on_two_cores(processes.ready_pool)
    try:
        assert pool.submit(keep_large).result() == pool.submit(os.getpid).result()
    finally:
        processes.stop()


class Large(shipping.Shared):
    pass


def test_a_worker_keeps_all_the_shared_objects_of_a_task_and_asks_for_a_lost_one():
    objects = [Large() for _ in range(50)]
    task, tokens = partial(len, objects), [each.token for each in objects]
    assert shipping.perform(shipping.pack(task, lambda _: False)).args == (tokens[0],)
    for is_new in (True, False, False):
        assert shipping.perform(shipping.pack(task, lambda _, new=is_new: new))[0] == 50


def test_a_task_that_cannot_be_sent_is_done_here(on_two_cores):
    lock = threading.Lock()

    def task(seconds):
        with lock:
            time.sleep(seconds)
        return os.getpid()

    assert set(on_two_cores(mapped, task, [0.05] * 4)) == {os.getpid()}


@pytest.mark.parametrize("prior", ["smooth", "anomaly", "inclusions"])
def test_draws_depend_on_the_seed_but_not_on_the_cores(on_two_cores, recordings, prior):
    def draws(seed):
        options = {"prior": prior, "draws": 8, "chains": 12, "seed": seed}
        return eb.reconstruct(recordings[1], **options).tree["posterior"]

    alone = draws(5)
    assert on_two_cores(draws, 5).equals(alone)
    assert prior != "smooth" or not np.isin(draws(6)["background"], alone["background"]).any()
