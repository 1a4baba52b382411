"""fl.Checkpoints: what comes back, what is kept, and what happens when things go wrong."""

import collections
import json
import math
import os
import pickle
import random
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import xxhash

import feedline as fl
from feedline.fs import S3FileSystem
from s3_server import free_port
from support import JOBS, command, finish, get, put, python

OPEN = "import json; fl.Checkpoints(sys.argv[1], storage_options=json.loads(sys.argv[2]))"


class Place:
    """A run's folder, on disk or in a bucket."""

    def __init__(self, url, options):
        self.url, self.options = url, options

    def run(self, **rules):
        return fl.Checkpoints(self.url, storage_options=self.options, **rules)

    def files(self, part=""):
        if "://" in self.url:
            found = [f"s3://{name}" for name in S3FileSystem(**self.options).find(self.url)]
        else:
            found = sorted(str(path) for path in Path(self.url).rglob("*") if path.is_file())
        saved = (name for name in found if not name.endswith("/.job.json"))
        return [name for name in saved if part in name.removeprefix(self.url)]

    def change(self, part, how):
        (url,) = (
            self.files(part)
            if isinstance(part, str)
            else [name for name in self.files(part[0]) if part[1] in name]
        )
        if (content := how(get(url, self.options))) is not None:
            return put(url, content, self.options)
        return S3FileSystem(**self.options).rm(url) if "://" in url else os.remove(url)


@pytest.fixture(params=["disk", "s3"])
def place(request, tmp_path, prefix, s3):
    return Place(f"{tmp_path if request.param == 'disk' else prefix}/run", s3.options)


def save_all(run, scores):
    for step, score in scores.items():
        run.save(
            step, {"weight": np.full(1000, step), "step": step}, None if score is None else {"score": score}
        )
    run.wait()
    return run


def same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, dict):
        same(list(ours.items()), list(theirs.items()))
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            same(*pair)
    elif isinstance(theirs, torch.Tensor):
        assert (ours.dtype, ours.shape, ours.tolist()) == (theirs.dtype, theirs.shape, theirs.tolist())
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    else:
        assert repr(ours) == repr(theirs)


def test_a_whole_training_state_comes_back(place, shards):
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 3))
    model[2].weight = model[0].weight
    optimiser = torch.optim.AdamW(model.parameters())
    model(torch.randn(4, 3)).sum().backward()
    optimiser.step()
    kinds = [
        torch.bfloat16,
        torch.float16,
        torch.float8_e4m3fn,
        torch.complex64,
        torch.bool,
        torch.uint16,
        torch.float64,
    ]
    state = {
        "model": model.state_dict(),
        "optimiser": optimiser.state_dict(),
        "schedule": torch.optim.lr_scheduler.MultiStepLR(optimiser, [3, 3, 9]).state_dict(),
        "random": (
            random.getstate(),
            np.random.get_state(),
            np.random.default_rng().bit_generator.state,
            torch.get_rng_state(),
        ),
        "loader": fl.Loader(fl.Dataset(shards), 4).state_dict(),
        "kinds": [torch.arange(6).reshape(2, 3).to(kind).T for kind in kinds],
        "views": [
            torch.arange(9.0)[::2],
            torch.ones(1).expand(2, 2),
            torch.empty(0, 3),
            torch.tensor([1j]).conj(),
            np.eye(3)[::-1],
            np.array(2),
            np.zeros((2, 0)),
        ],
        "plain": [
            None,
            True,
            -0.0,
            0.1,
            1e300,
            math.nan,
            -math.inf,
            2**200,
            "猫\ud800",
            b"\0",
            b"",
            np.float32(0.1),
            np.float64(2),
            {3},
            (),
        ],
        "keys": {1: "a", "1": "b", (2, None): {"tensor": "c"}, "a.b": np.ones(1), "a": {"b": np.zeros(1)}},
    }
    run = place.run()
    assert (run.load(), run.load("best"), run.steps()) == (None, None, [])
    run.save(7, state, {"loss": torch.tensor(0.5, requires_grad=True), "odd": math.nan})
    run.wait()
    run = pickle.loads(pickle.dumps(run))
    loaded = run.load(output="saved")
    same(loaded, state)
    assert loaded["model"]._metadata == state["model"]._metadata
    assert loaded["model"]["0.weight"] is loaded["model"]["2.weight"]
    assert (run.loaded.step, repr(run.loaded.metrics)) == (7, "{'loss': 0.5, 'odd': nan}")
    assert run.load(7, "torch")["views"][4].tolist() == state["views"][4].tolist()


def test_numpy_gets_bfloat16_exactly_and_without_torch(tmp_path):
    with fl.Checkpoints(tmp_path) as run:
        run.save(0, [torch.tensor([1.5, -3e38], dtype=torch.bfloat16), np.array([1], ">i4")])
    code = "print([x.tolist() for x in fl.Checkpoints(sys.argv[1]).load()], 'torch' in sys.modules)"
    expected = [torch.tensor([1.5, -3e38], dtype=torch.bfloat16).tolist(), [1]]
    assert finish(python(code, tmp_path))[0] == f"{expected} False\n"


@pytest.mark.slow
def test_the_safetensors_library_opens_the_files_and_large_states_take_several(tmp_path):
    state = {
        "model": {"a": torch.ones(50 << 20), "b": torch.arange(3).bfloat16(), "c": torch.zeros(20 << 20)}
    }
    with fl.Checkpoints(tmp_path) as run:
        run.save(1, state)
    files = [safetensors.torch.load_file(path) for path in sorted(tmp_path.glob("*/*.safetensors"))]
    assert [sorted(file) for file in files] == [["model.a", "model.b"], ["model.c"]]
    for found in (
        {name[6:]: one for file in files for name, one in file.items()},
        run.load(output="torch")["model"],
    ):
        assert all(torch.equal(found[name], tensor) for name, tensor in state["model"].items())


def test_save_returns_before_the_upload_and_later_changes_are_not_stored(proxy, prefix):
    gate = threading.Event()
    proxy.rule = lambda request: None if gate.wait(60) else 403
    run, state = (
        fl.Checkpoints(prefix, storage_options=proxy.options),
        {"t": torch.ones(9), "a": np.ones(9), "l": [1]},
    )
    run.save(1, state)
    state["t"].zero_(), state["a"].fill(0), state["l"].clear()
    gate.set()
    assert [list(value) for value in run.load().values()] == [[1] * 9, [1] * 9, [1]]
    assert [request.path.rpartition("/")[2] for request in proxy.requests if request.method == "PUT"] == [
        ".job.json",
        "plan.json",
        "tensors-000.safetensors",
        "manifest.json",
    ]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (torch.nn.ReLU(), "state_dict"),
        (object(), "without pickle"),
        (np.array(["a"]), "no type"),
        (torch.eye(2).to_sparse(), "dense"),
        (torch.ones(1, dtype=torch.complex128), "no type"),
    ],
)
def test_what_cannot_be_saved_is_named_at_once(tmp_path, value, message):
    with pytest.raises(fl.ArgumentError, match=rf"state\['a'\]\[1\]: .*{message}"):
        fl.Checkpoints(tmp_path).save(1, {"a": [0, value]})
    assert os.listdir(tmp_path) == []


SCORES = {1: 0.2, 2: 0.9, 3: math.nan, 4: 0.9, 5: 0.1, 6: None, 7: 0.5}


@pytest.mark.parametrize(
    ("rules", "kept", "best"),
    [
        ({}, [1, 2, 3, 4, 5, 6, 7], 2),
        ({"keep_last": 2}, [6, 7], 7),
        ({"keep_best": 1}, [2, 7], 2),
        ({"keep_best": 2, "mode": "min"}, [1, 5, 7], 5),
        ({"keep_last": 1, "keep_best": 1, "keep_every": 3}, [2, 3, 6, 7], 2),
    ],
)
def test_retention_goes_on_across_restarts(place, rules, kept, best):
    for steps in ([1, 2, 3], [4, 5, 6, 7]):
        run = save_all(place.run(metric="score", **rules), {step: SCORES[step] for step in steps})
    assert (run.steps(), len(place.files())) == (kept, 3 * len(kept))
    assert [place.run().load(which)["step"] for which in ("latest", "best", kept[0])] == [7, best, kept[0]]
    with pytest.raises(fl.NotFoundError, match=r"no step 99, only \["):
        run.load(99)


def test_only_its_own_files_are_removed_and_a_step_may_be_saved_again(place):
    run = save_all(place.run(keep_last=1), {1: None})
    foreign = [
        f"{run.list()[0].url}notes.txt",
        f"{place.url}/log.txt",
        f"{place.url}/step-00000000/plan.json",
    ]
    for url in foreign:
        put(url, b"mine", place.options)
    save_all(run, {2: None}).save(2, "again")
    assert (run.load(), run.steps(), len(place.files())) == ("again", [2], 5)
    assert set(foreign) < set(place.files())
    with pytest.warns(fl.DataWarning, match=r"Steps \[2\] are abandoned"):
        assert save_all(run, {1: None}).steps() == [1, 2]


def flip(content, at=-1):
    return content[:at] + bytes([content[at] ^ 1]) + content[at:][1:]


DAMAGE = {
    "a flipped value": ("tensors", flip),
    "a flipped header": ("tensors", lambda content: flip(content, 6)),
    "a cut file": ("tensors", lambda content: content[:-1]),
    "a lost file": ("tensors", lambda content: None),
    "a changed state": ("manifest", lambda content: content.replace(b'["step",', b'["stop",')),
    "a changed version": ("manifest", lambda content: content.replace(b'"version":1', b'"version":3')),
    "an empty manifest": ("manifest", lambda content: b""),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_latest_passes_over_damage_with_a_warning_until_nothing_is_left(place, damage):
    (name, how), run = DAMAGE[damage], save_all(place.run(metric="score"), {1: 0, 2: 1})
    place.change(("step-00000002", name), how)
    with pytest.warns(fl.DataWarning, match=rf"step-00000002.*{name}.*Step 1 was loaded instead"):
        assert run.load()["step"] == run.loaded.step == 1
    for which in (2, "best"):
        with pytest.raises(fl.DataError, match="step-00000002"):
            run.load(which)
    place.change(("step-00000001", name), how)
    with pytest.raises(fl.DataError, match="No other checkpoint"):
        run.load()


def test_a_later_version_is_refused_and_left_alone(place):
    def as_version_9(content):
        text = json.dumps(json.loads(content)["checkpoint"] | {"version": 9})
        return f'{{"xxh3": "{xxhash.xxh3_128_hexdigest(text.encode())}", "checkpoint": {text}}}'.encode()

    run = save_all(place.run(keep_last=1), {1: None})
    place.change("manifest", as_version_9)
    for use in (run.load, lambda: save_all(run, {2: None})):
        with pytest.raises(fl.StateError, match=r"version 9.*Upgrade"):
            use()
    assert len(place.files()) == 3


@pytest.mark.parametrize("when", ["list", "manifest.json", "tensors-000"])
@pytest.mark.parametrize(("status", "error"), [(503, fl.UnavailableError), (403, fl.AccessError)])
def test_an_outage_or_a_refusal_is_never_no_checkpoint_or_an_older_one(proxy, prefix, when, status, error):
    save_all(fl.Checkpoints(prefix, storage_options=proxy.options), {1: None, 2: None})
    proxy.rule = lambda request: (
        status if when in request.path and (when == "list" or "00002" in request.path) else None
    )
    with pytest.raises(error):
        fl.Checkpoints(prefix, storage_options=proxy.options | {"retry_for": 0}).load()


def test_nor_is_a_wrong_place(s3, tmp_path):
    dead = s3.options | {"endpoint_url": f"http://127.0.0.1:{free_port()}", "retry_for": 0}
    (tmp_path / "file").touch()
    for url, options in [("s3://absent/run", s3.options), ("s3://data/run", dead), (tmp_path / "file", None)]:
        with pytest.raises(fl.Error):
            fl.Checkpoints(url, storage_options=options).load()
    with pytest.raises(fl.ArgumentError, match="metric="):
        fl.Checkpoints(tmp_path, keep_best=1)


@pytest.mark.parametrize("failing", ["tensors", "manifest"])
def test_a_failure_is_raised_once_and_costs_no_older_checkpoint(proxy, prefix, failing):
    run = save_all(fl.Checkpoints(prefix, keep_last=1, storage_options=proxy.options), {1: None})
    proxy.rule = lambda request: 403 if request.method == "PUT" and failing in request.path else None
    for hear in (run.wait, lambda: run.save(3, {})):
        run.save(2, np.ones(3))
        with pytest.raises(fl.AccessError, match="step 2 was not saved"):
            hear()
        run.wait()
        assert run.steps() == [1]
    proxy.rule = lambda request: 403 if request.method == "DELETE" else None
    with pytest.warns(fl.DataWarning, match="step 3 was saved, but"):
        save_all(run, {3: None})
    proxy.rule = lambda request: None
    assert (save_all(run, {4: None}).steps(), len(Place(prefix, proxy.options).files())) == ([4], 3)


@pytest.mark.parametrize("how", ["job()", "sys.exit(in_a_child(job))"])
@pytest.mark.parametrize("fails", [False, True])
def test_exit_waits_for_the_last_save_and_reports_its_failure(proxy, prefix, how, fails):
    proxy.rule = lambda request: time.sleep(0.05) or (403 if fails and request.method == "PUT" else None)
    code = f"""
        import json, multiprocessing
        def job():
            fl.Checkpoints(sys.argv[1], storage_options=json.loads(sys.argv[2])).save(5, "state")
            print("done")
        def in_a_child(work):
            child = multiprocessing.get_context("fork").Process(target=work)
            child.start()
            child.join()
            return child.exitcode
        {how}
    """
    out, err = finish(python(code, prefix, json.dumps(proxy.options)), int(fails))
    assert (out, "step 5 was not saved" in err) == ("done\n", fails)
    assert fl.Checkpoints(prefix, storage_options=proxy.options).steps() == [5] * (not fails)


def test_replicated_state_is_written_once(place):
    code = f"{OPEN}.save(1, {{'names': set('abcdefgh'), 'state': 'same'}})"
    ranks = [
        python(code, place.url, json.dumps(place.options), env={"RANK": str(rank), "WORLD_SIZE": "3"})
        for rank in range(3)
    ]
    assert [finish(process) for process in ranks] == [("", "")] * 3
    assert (place.run().load()["state"], len(place.files())) == ("same", 2)


def test_a_reader_beside_a_job_that_prunes_always_gets_a_whole_one(place):
    writer, reader = save_all(place.run(keep_last=1), {0: None}), place.run()
    saving = threading.Thread(target=save_all, args=(writer, dict.fromkeys(range(1, 25))))
    saving.start()
    while saving.is_alive():
        state = reader.load()
        assert state["weight"].tolist() == [state["step"]] * 1000


def test_kills_while_saving_and_pruning(place, s3, request):
    """`--kills 100` is the full run."""
    code = """
        import itertools, json, numpy as np
        run = fl.Checkpoints(sys.argv[1], keep_last=1, storage_options=json.loads(sys.argv[2]))
        for step in itertools.count(max(run.steps(), default=0) + 1):
            # Every other one is large enough to go up in parts.
            run.save(step, {"step": step, "weight": np.full(9 << 17 if step % 2 else 9, step)})
            run.wait()
            print(step, flush=True)
    """
    rng, found = random.Random(0), collections.Counter()
    for _ in range(request.config.getoption("--kills")):
        process = python(code, place.url, json.dumps(place.options))
        first = process.stdout.readline()
        time.sleep(rng.uniform(0, 0.2))
        process.kill()
        confirmed = int((first + process.stdout.read()).split()[-1])
        finish(process, -9)
        state = place.run().load()
        assert state["step"] >= confirmed
        assert (state["weight"] == state["step"]).all()
        found[len(place.files())] += 1
    print("files after each kill:", sorted(found.items()))
    assert save_all(place.run(keep_last=1), {10**6: None}).steps() == [10**6]
    assert len(place.files()) == 3
    uploads = s3.client().list_multipart_uploads(Bucket="data").get("Uploads", [])
    assert [upload["Key"] for upload in uploads if f"s3://data/{upload['Key']}".startswith(place.url)] == []


def test_an_upload_that_a_kill_left_is_aborted_by_the_next_save(proxy, s3, prefix):
    proxy.rule = lambda request: "stall" if "partNumber=2" in request.path else None
    code = f"{OPEN}.save(1, bytes(9 << 20))"
    process = python(code, prefix, json.dumps(proxy.options))
    assert proxy.stalled.wait(60)
    process.kill()
    finish(process, -9)
    key = next(request.path for request in proxy.requests if "partNumber" in request.path).split("?")[0][6:]
    run = fl.Checkpoints(prefix, storage_options=s3.options)
    assert (run.load(), len(s3.client().list_multipart_uploads(Bucket="data", Prefix=key)["Uploads"])) == (
        None,
        1,
    )
    save_all(run, {2: None})
    assert "Uploads" not in s3.client().list_multipart_uploads(Bucket="data", Prefix=key)


@pytest.fixture(scope="module")
def uninterrupted(shards, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    finish(train(shards, folder, {}, -1))
    return fl.Checkpoints(folder).load(output="torch")["model"]


def train(shards, url, options, kill_at):
    return python((JOBS / "train_resumable.py").read_text(), shards, url, json.dumps(options), kill_at)


def test_training_that_is_killed_and_resumed_ends_with_the_same_weights(place, shards, uninterrupted):
    starts = [finish(train(shards, place.url, place.options, at), -9 if at > 0 else 0)[0] for at in (17, -1)]
    assert starts[0] == "0\n"
    assert starts[1] in ("12\n", "16\n")
    same(place.run().load(output="torch")["model"], uninterrupted)


def test_inspect_shows_steps_metrics_and_sizes(place, s3):
    save_all(place.run(), {10: 0.25, 20: 0.5})
    lines = command("inspect", place.url, env=s3.environment)[0].splitlines()
    assert lines[0].startswith("2 checkpoints")
    assert [(line.split()[0], line.split()[2], line.split()[-1]) for line in lines[-2:]] == [
        ("10", "KiB", "score=0.25"),
        ("20", "KiB", "score=0.5"),
    ]
    place.change(("step-00000020", "tensors"), lambda content: None)
    first, second = json.loads(command("inspect", place.url, "--json", env=s3.environment, status=1)[0])[
        "checkpoints"
    ]
    assert (first["metrics"], first["problem"], "missing" in second["problem"]) == (
        {"score": 0.25},
        None,
        True,
    )
