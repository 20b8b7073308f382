"""Real sampling, with processes that are killed."""

import os
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

import bayescat as bc

pytestmark = [
    pytest.mark.slow,
    pytest.mark.long,
    pytest.mark.filterwarnings("ignore::bayescat.ConvergenceWarning"),
]

MODEL, TASK = bc.RL(lapse=0), bc.tasks.BanditTask(n_trials=40)
OPTIONS = {"n_subjects": 4, "n_studies": 10, "seed": 1, "draws": 200, "progress": False}


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.fits, second.fits, check_exact=True)
    for name, table in first.estimates.items():
        pd.testing.assert_frame_equal(table, second.estimates[name], check_exact=True)


def started(out, **changes):
    call = "bc.recover(bc.RL(lapse=0), bc.tasks.BanditTask(n_trials=40), cores=1, **{!r})"
    script = "import bayescat as bc; " + call.format(OPTIONS | changes | {"out": str(out)})
    # A test run in the background would otherwise pass on its deafness to Ctrl-C.
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); " + script
    return subprocess.Popen([sys.executable, "-c", script])


def n_kept(out):
    return len(list(out.glob("study-fits/*.json")))


def wait_for(n_fits, out, process):
    while n_kept(out) < n_fits:
        assert process.poll() is None
        time.sleep(0.02)


def test_a_killed_study_resumes_to_the_same_result(tmp_path):
    with started(tmp_path) as process:
        wait_for(5, tmp_path, process)
        process.kill()
    assert 5 <= n_kept(tmp_path) < 10
    resumed = bc.recover(MODEL, TASK, out=tmp_path, cores=2, **OPTIONS)
    assert_same(resumed, bc.recover(MODEL, TASK, cores=8, **OPTIONS))


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_ends_a_study_without_keeping_the_running_fit(tmp_path):
    with started(tmp_path, draws=1000) as process:
        wait_for(1, tmp_path, process)
        time.sleep(1)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert n_kept(tmp_path) == 1


def test_a_dead_dask_worker_costs_only_its_current_fit(tmp_path):
    distributed = pytest.importorskip("distributed")
    begun, here = tmp_path / "begun", os.getpid()
    begun.touch()

    def pays(frame, action, rng):
        """Also counts the fits begun on workers, and ends the worker that begins the fifth."""
        if os.getpid() != here and action == 1:
            with begun.open("ab", buffering=0) as file:
                file.write(b".")
                if file.tell() == 5:
                    time.sleep(3)
                    os._exit(1)
        return rng.random(len(frame)) < (0.8 if action == 1 else 0.2)

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        result = bc.recover(MODEL, TASK, reward_rule=pays, client=client, **OPTIONS)
    assert begun.stat().st_size == 11
    assert_same(result, bc.recover(MODEL, TASK, reward_rule=pays, **OPTIONS))
