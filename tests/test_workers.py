"""Other processes, here or on a cluster, give the same draws as this one."""

import os
import threading
import time
from functools import partial

import numpy as np
import psutil
import pytest
from tanks import SETUP, cli

import eitbayes as eb
from eitbayes import shipping
from eitbayes.parallel.workers import workers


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


def mapped(function, values):
    with workers() as mapper:
        return list(mapper(function, values))


def test_local_workers_take_tasks_and_raise_their_errors(on_two_cores):
    def task(seconds):
        time.sleep(seconds)
        return os.getpid()

    assert len(set(on_two_cores(mapped, task, [0.1] * 4))) == 2
    with pytest.raises(ValueError, match="non-negative"):
        on_two_cores(mapped, task, [0.1, -1])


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
