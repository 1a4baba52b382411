"""Going back to an earlier checkpoint, and deleting one."""

import json
import os
import random
import re
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
import test_checkpoints
from support import command, finish, python
from test_checkpoints import Place, flip, save_all

place = test_checkpoints.place

OLD = {200: 0.2, 300: 0.9, 400: 0.4}


def lines(run):
    """The steps of the current line, and the abandoned ones."""
    return tuple([one.step for one in run.list() if one.abandoned is kind] for kind in (False, True))


def rolled_back(place, loads, steps, **rules):
    save_all(place.run(), OLD)
    run = place.run(metric="score", **rules)
    for which in loads:
        run.load(which)
    return save_all(run, dict.fromkeys(steps, 0.5))


def abandoning(steps):
    return pytest.warns(fl.DataWarning, match=re.escape(f"Steps {steps} are abandoned"))


def restarted(place, code):
    """Runs `code` in a new process, where a warning is an error."""
    start = "import warnings; warnings.simplefilter('error'); run = fl.Checkpoints(sys.argv[1])"
    finish(python(f"{start}; {code}; run.wait()", place.url))


@pytest.fixture
def disk(tmp_path):
    return Place(f"{tmp_path}/run", None)


def test_latest_best_and_the_rules_follow_the_new_line(place, s3):
    run = rolled_back(place, [200], [210, 220], keep_last=3)
    assert lines(place.run()) == ([200, 210, 220], [300, 400])
    assert [place.run().load(which)["step"] for which in ("latest", "best", 300)] == [220, 210, 300]
    assert (run.load(300)["step"], run.loaded.abandoned) == (300, True)

    shown = command("inspect", place.url, env=s3.environment)[0].splitlines()
    assert "2 of them abandoned" in shown[0]
    assert [line.split()[0] for line in shown if line.endswith("(abandoned)")] == ["300", "400"]
    listed = json.loads(command("inspect", place.url, "--json", env=s3.environment)[0])["checkpoints"]
    assert [one["step"] for one in listed if one["abandoned"]] == [300, 400]

    # The new line passes the old one, and the checkpoints that began it are pruned.
    run = save_all(place.run(keep_last=1, keep_best=1, metric="score"), {310: 0.6, 410: 0.1, 420: 0.1})
    assert (lines(run), run.load("best")["step"]) == (([310, 420], [300, 400]), 310)
    run.delete(300), run.delete(400)
    assert lines(save_all(run, {430: 0.7})) == ([430], [])
    assert len(place.files()) == 3
    with pytest.raises(fl.NotFoundError, match=r"no step 300, only \[430\]"):
        run.delete(300)


@pytest.mark.parametrize(
    ("loads", "steps", "expected"),
    [
        pytest.param([200], [350], ([200, 350], [300, 400]), id="past an abandoned step"),
        pytest.param([200], [200], ([200, 300, 400], []), id="new metrics for the loaded step"),
        pytest.param([200], [200, 350], ([200, 350], [300, 400]), id="going on after new metrics"),
        pytest.param(["latest", 200], [210], ([200, 210], [300, 400]), id="after resuming"),
        pytest.param([200], [300], ([200, 300], [400]), id="onto an abandoned step"),
        pytest.param([200], [300, 400, 500], ([200, 300, 400, 500], []), id="over all of them"),
        pytest.param(["latest", "best"], [500], ([200, 300, 400, 500], []), id="a look at the best"),
        pytest.param([200], [400], ([200, 300, 400], []), id="a look, and the last step again"),
    ],
)
def test_what_a_save_abandons(disk, loads, steps, expected):
    run = rolled_back(disk, loads, steps)
    assert lines(disk.run()) == expected
    assert run.load()["step"] == expected[0][-1]
    assert (run.load(steps[-1])["step"], run.loaded.metrics) == (steps[-1], {"score": 0.5})
    assert len(set(os.listdir(disk.url)) - {".job.json"}) == len(run.steps())


@pytest.mark.parametrize(
    ("loads", "step", "expected"),
    [
        ([], 250, ([200, 250], [300, 400])),
        ([], 0, ([0], [200, 300, 400])),
        ([400, 300, 200], 350, ([200, 350], [300, 400])),
        ([200, 300, 400], 310, ([200, 300, 310], [400])),
    ],
)
def test_a_rollback_that_no_single_load_explains_warns(disk, loads, step, expected):
    with abandoning(expected[1]):
        rolled_back(disk, loads, [step])
    assert lines(disk.run()) == expected


def test_a_second_rollback_warns_of_its_own_steps_only(disk):
    run = rolled_back(disk, [300], [310, 320])
    with abandoning([300, 310, 320]):
        assert lines(save_all(run, {210: None})) == ([200, 210], [300, 310, 320, 400])


def test_one_object_may_load_and_another_save(disk):
    save_all(disk.run(), OLD)
    disk.run().load(200)
    assert lines(save_all(disk.run(), {350: None})) == ([200, 350], [300, 400])


def test_the_saving_objects_own_load_comes_first(disk):
    run = rolled_back(disk, [300], [])
    disk.run().load(200)
    with abandoning([400]):
        assert lines(save_all(run, {350: None})) == ([200, 300, 350], [400])


@pytest.mark.parametrize("look", ["run.load(300)", "fl.Checkpoints(sys.argv[1]).load(300)"])
def test_a_look_at_an_abandoned_step_does_not_take_the_rollback_back(disk, look):
    rolled_back(disk, [200], [240, 280])
    restarted(disk, f"state = run.load(); {look}; run.save(320, state)")
    assert lines(disk.run()) == ([200, 240, 280, 320], [300, 400])


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize("state", [lambda step: {"step": step}, lambda step: np.full(3, step)])
def test_adding_metrics_to_an_earlier_step_is_no_rollback(disk, state, is_loaded):
    run = disk.run(keep_last=3)
    run.save(1, state(1))
    for step in range(2, 8):
        run.save(step, state(step))
        run.save(step - 1, run.load(step - 1) if is_loaded else state(step - 1), {"score": step})
    run.wait()
    assert lines(disk.run()) == ([5, 6, 7], [])
    assert [one.metrics for one in run.list()] == [{"score": 6}, {"score": 7}, {}]
    assert lines(save_all(run, {8: None})) == ([6, 7, 8], [])


def test_scoring_every_checkpoint_keeps_the_line_and_the_abandoned_apart(disk):
    rolled_back(disk, [200], [240, 280])
    restarted(disk, "[run.save(step, run.load(step), {'new': step}) for step in run.steps()]")
    assert lines(disk.run()) == ([200, 240, 280], [300, 400])
    assert all(one.metrics == {"new": one.step} for one in disk.run().list())


def test_saving_the_loaded_step_as_it_is_rolls_back_at_once(disk):
    run = save_all(disk.run(), OLD)
    run.save(200, run.load(200, "saved"), run.loaded.metrics)
    run.wait()
    assert lines(disk.run()) == ([200], [300, 400])


@pytest.mark.parametrize("loads", [[], [300]])
def test_another_state_with_new_metrics_at_an_earlier_step_warns(disk, loads):
    run = rolled_back(disk, loads, [])
    run.save(300, np.zeros(3), {"score": 0.9, "new": 1})
    with abandoning([400]):
        run.wait()


@pytest.mark.parametrize(
    ("loads", "expected"), [([200], ([200, 500], [300, 400])), (["latest", 200], ([200, 300, 400, 500], []))]
)
def test_a_restarted_job_goes_on_from_the_highest_step_that_it_has_seen(disk, loads, expected):
    save_all(disk.run(), OLD)
    code = f"""
        run = fl.Checkpoints(sys.argv[1])
        states = [run.load(which) for which in {loads}]
        run.save(500, states[0])
    """
    finish(python(code, disk.url))
    assert lines(disk.run()) == expected


def test_a_rollback_can_be_taken_back(disk):
    run = rolled_back(disk, [200], [210, 390])
    # A job that has just saved the latest step only looks.
    run.load(400)
    assert lines(save_all(run, {405: None})) == ([200, 210, 390, 405], [300, 400])
    run.delete(405)
    run = disk.run()
    run.load(400)
    assert lines(save_all(run, {410: None})) == ([200, 300, 400, 410], [210, 390])


def test_deleting_the_new_line_brings_no_abandoned_step_back(place):
    run = rolled_back(place, [200], [210, 220])
    for step, latest in [(220, 210), (210, 200)]:
        run.delete(step)
        assert (place.run().load()["step"], lines(run)[1]) == (latest, [300, 400])
    run.delete(200)
    with pytest.raises(fl.NotFoundError, match=r"only abandoned steps, \[300, 400\]"):
        run.load()
    run.delete(300), run.delete(400)
    assert (run.load(), place.files()) == (None, [])


@pytest.mark.parametrize("name", ["manifest", "line", "tensors"])
def test_damage_falls_back_along_the_new_line_and_can_be_deleted(disk, name):
    rolled_back(disk, [200], [210])
    disk.change(("step-00000210", name), lambda content: flip(content, len(content) // 2))
    with pytest.warns(fl.DataWarning, match="Step 200 was loaded instead"):
        assert disk.run().load()["step"] == 200
    disk.run().delete(210)
    assert (disk.run().load()["step"], disk.files("tensors")[1:]) == (200, disk.files("tensors")[-2:])


def test_a_run_that_was_rolled_back_without_a_record_goes_on(disk):
    shutil.copytree(Path(__file__).parent / "frozen" / "rolled-back-unrecorded", disk.url)
    assert lines(save_all(disk.run(keep_last=1), {350: None, 450: None})) == ([450], [300, 400])


@pytest.mark.filterwarnings("ignore:.*could not be removed")
@pytest.mark.slow
def test_a_stop_at_any_request_leaves_the_old_line_or_the_new(proxy, s3, prefix):
    """Refusing every write from some point on leaves what a kill at that point would."""
    old, seen = ([200, 300, 400], []), []
    for allowed in range(100):
        url, writes = f"{prefix}/{allowed}", []
        save_all(fl.Checkpoints(url, storage_options=s3.options), OLD)

        def refuse_late_writes(request, writes=writes, allowed=allowed):
            writes.extend([request] * (request.method in ("PUT", "DELETE", "POST")))
            return 403 if len(writes) > allowed else None

        run = fl.Checkpoints(url, keep_last=2, storage_options=proxy.options)
        proxy.rule = refuse_late_writes
        try:
            run.load(200)
            save_all(run, {350: None}).delete(350)
        except fl.AccessError:
            pass
        proxy.rule = lambda request: None
        seen.append(lines(run))
        assert run.load()["step"] == seen[-1][0][-1]
        assert lines(save_all(run, {500: None}))[1] == seen[-1][1]
        if len(writes) <= allowed:
            break
    states = [old, ([200, 350], [300, 400]), ([200], [300, 400])]
    assert seen == sorted(seen, key=states.index)
    assert all(state in seen for state in states)


def test_a_reader_beside_a_job_that_prunes_never_gets_an_abandoned_step(disk):
    with abandoning([200, 300, 400]):
        writer, reader = rolled_back(disk, [], [1], keep_last=1), disk.run()
    saving = threading.Thread(target=save_all, args=(writer, dict.fromkeys(range(2, 60))))
    saving.start()
    while saving.is_alive():
        assert reader.load()["step"] < 60


@pytest.mark.parametrize("seed", range(4))
def test_any_history_of_saves_rollbacks_and_deletions(disk, seed):
    rng, line, abandoned, run = random.Random(seed), [], set(), disk.run(keep_last=3)
    for _ in range(40):
        action = rng.choice(["save", "save", "back", "delete"]) if line else "save"
        if action == "delete":
            run.delete(step := rng.choice([*line, *abandoned]))
            line, abandoned = [one for one in line if one != step], abandoned - {step}
        else:
            start = rng.choice(line) if action == "back" else max(line, default=0)
            if line and (action == "back" or rng.random() < 0.5):
                (run := disk.run(keep_last=3)).load(start)
            step = start + rng.randrange(1, 6)
            left = {one for one in line if one > start} if step < max(line, default=0) else set()
            abandoned = (abandoned | left) - {step}
            line = sorted({*line, step} - left - abandoned | {step})[-3:]
            save_all(run, {step: None})
        assert lines(disk.run()) == (line, sorted(abandoned))
