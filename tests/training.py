"""Checks of `feedline train` that hold for every framework."""

import json
import os
import sys
from pathlib import Path

import numpy as np

import feedline as fl
from s3_server import free_port
from support import finish, python, start

#: 112 images to train on, in 7 steps of 16.
QUICK = ["--model", "mnist", "--epochs", "3", "--augment", "shift", "--lr", "0.01", "--json"]
#: Sends the process a signal as it is about to take a step, once what it has begun to save is whole.
_SIGNALLED = """
    import os
    from feedline.__main__ import main
    from feedline.recipes import _schedule
    signal, at = map(int, os.environ["SIGNAL_AT"].split())
    factor, save = _schedule.factor, fl.Checkpoints.save
    fl.Checkpoints.save = lambda self, *arguments: (save(self, *arguments), self.wait())

    def signalling(schedule, step, steps):
        if step == at:
            os.kill(os.getpid(), signal)
        return factor(schedule, step, steps)

    _schedule.factor = signalling
    sys.exit(main())
"""


def signalled(signal, step, *arguments, env):
    return python(_SIGNALLED, "train", *arguments, env=env | {"SIGNAL_AT": f"{signal:d} {step}"})


def commands(*calls, env):
    """Runs them in one process, since importing a framework takes longer than they do."""
    code = """
        import json
        from feedline.__main__ import main
        for sys.argv[1:] in json.loads(sys.argv[1]):
            assert main() == 0
    """
    out, err = finish(python(code, json.dumps([list(map(str, call)) for call in calls]), env=env))
    return [json.loads(line) for line in out.splitlines() if line.startswith("{")], err


def assert_same_weights(first, second, options):
    ours, theirs = (fl.Checkpoints(url, storage_options=options).load()["model"] for url in (first, second))
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], name)


def assert_a_killed_job_goes_on(framework, batch_size, data, folder, s3, env):
    flags = [
        "--data_url",
        data,
        "--framework",
        framework,
        "--batch_size",
        batch_size,
        "--save_steps",
        3,
        *QUICK,
    ]
    finish(signalled(9, 10, *flags, "--train_url", f"{folder}/killed", env=env), status=-9)
    (resumed, whole, predicted), log = commands(
        ["train", *flags, "--train_url", f"{folder}/killed"],
        ["train", *flags, "--train_url", f"{folder}/whole"],
        ["predict", data, "--run", f"{folder}/killed", "--batch_size", 50, "--repeats", 3, "--json"],
        env=env,
    )
    assert "resuming at step 9, with 1 of 3 epochs done" in log
    assert_same_weights(f"{folder}/killed", f"{folder}/whole", s3.options)
    for ours, theirs in zip(resumed["epochs"], whole["epochs"], strict=True):
        assert (ours["samples"], ours["val_samples"]) == (112, 38)
        assert (ours["accuracy"], ours["val_loss"]) == (theirs["accuracy"], theirs["val_loss"])
    assert whole["best"]["val_accuracy"] > 0.9
    guesses = [one["top"][0]["class"] for one in predicted["predictions"]]
    assert np.mean([guess == f"band{at % 4}" for at, guess in enumerate(guesses)]) > 0.9
    assert len(guesses) == 150
    assert (
        0 < predicted["latency"]["p50_ms"] <= predicted["latency"]["p90_ms"] <= predicted["latency"]["p95_ms"]
    )
    return whole


def on_ranks(count, begin, variables=("RANK", "WORLD_SIZE")):
    """`begin(env)` for each rank."""
    return [
        begin(dict(zip(variables, (str(rank), str(count)), strict=True)) | {"OMP_NUM_THREADS": "1"})
        for rank in range(count)
    ]


def msrun(*command, cwd, env=None):
    """Runs `command` to its end on two workers of MindSpore's launcher, which looks for `python` on PATH."""
    programs = Path(sys.executable).parent
    cluster = [
        "--worker_num=2",
        "--local_worker_num=2",
        "--master_addr=127.0.0.1",
        f"--master_port={free_port()}",
    ]
    variables = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"} | (env or {})
    finish(start(programs / "msrun", *cluster, "--join=True", *command, cwd=cwd, env=variables))
