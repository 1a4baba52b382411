"""One job to a run's folder, and leaving on SIGTERM."""

import json
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

import feedline as fl
from support import finish, get, put, python

FIRST = """
run = fl.Checkpoints(sys.argv[1])
run.save(1, {"job": "first"}), run.wait()
print("saved", flush=True)
sys.stdin.read()
run.save(3, {"job": "first"}), run.wait()
"""
FOREIGN = json.loads((Path(__file__).parent / "frozen" / "claim-v1.json").read_text())


def save(url, step, **options):
    with fl.Checkpoints(url, **options) as run:
        run.save(step, {"job": "second"})
    return run.steps()


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_second_job_is_refused_until_the_first_has_ended(is_killed, prefix, s3, clouds):
    first = python(FIRST, prefix, env=clouds, stdin=subprocess.PIPE)
    assert first.stdout.readline() == "saved\n"
    with pytest.raises(fl.StateError, match=f"another job is saving there, as process {first.pid} on"):
        save(prefix, 2, storage_options=s3.options)
    if is_killed:
        first.kill()
    finish(first, -signal.SIGKILL if is_killed else 0)
    assert save(prefix, 4, storage_options=s3.options) == ([1, 4] if is_killed else [1, 3, 4])


@pytest.mark.slow
def test_a_claim_from_another_machine_counts_while_it_is_renewed(tmp_path):
    def claim(age):
        put(tmp_path / ".job.json", json.dumps(FOREIGN | {"time": int(time.time()) - age}).encode())

    claim(5)
    threading.Timer(1.5, claim, [0]).start()
    with pytest.raises(fl.StateError, match="process 7 on node-3"):
        save(tmp_path, 1)
    claim(60)
    assert save(tmp_path, 2) == [2]
    claim(100)
    assert (save(tmp_path, 3), (tmp_path / ".job.json").exists()) == ([2, 3], False)


@pytest.mark.slow
def test_a_claim_is_renewed(tmp_path):
    with fl.Checkpoints(tmp_path) as run:
        run.save(0, {})
        run.wait()
        first = get(tmp_path / ".job.json")
        assert any(time.sleep(0.5) or get(tmp_path / ".job.json") != first for _ in range(240))


def test_of_two_jobs_that_start_at_once_only_one_commits(proxy, prefix, s3):
    def overtake(request):
        if request.method == "PUT" and request.path.endswith("plan.json"):
            put(f"{prefix}/.job.json", json.dumps(FOREIGN).encode(), s3.options)

    proxy.rule = overtake
    with pytest.raises(fl.StateError, match="another job"):
        save(prefix, 1, storage_options=proxy.options)
    assert fl.Checkpoints(prefix, storage_options=s3.options).steps() == []


@pytest.mark.parametrize(
    ("signalled", "status", "steps"), [(3, 143, [3]), (9, -signal.SIGTERM, []), (99, 0, [])]
)
def test_sigterm_saves_and_exits_and_is_never_swallowed(signalled, status, steps, tmp_path):
    code = """
        import signal
        with fl.Checkpoints(sys.argv[1]) as run:
            for step in range(10):
                if step == int(sys.argv[2]):
                    signal.raise_signal(signal.SIGTERM)
                if step < 9:
                    run.exit_if_preempted(step, lambda: {"step": step})
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    """
    finish(python(code, tmp_path, signalled), status)
    assert fl.Checkpoints(tmp_path).steps() == steps
