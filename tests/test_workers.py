"""`Loader(workers=N)` and `collate_fn`."""

import gc
import os
import random
import signal
import time
from collections import namedtuple

import numpy as np
import psutil
import pytest
import torch

import feedline as fl
from feedline import transforms as T
from support import finish, picture, python

NUMBERS = fl.Dataset.from_arrays({"n": np.arange(50)})


def draws():
    return random.random(), np.random.rand(), np.random.randn(), torch.rand(()).item()


class Noisy:
    """A torch dataset that augments with the global generators."""

    def __len__(self):
        return 30

    def __getitem__(self, index):
        if index == 11:
            raise KeyError("eleven")
        return np.array(picture(20, 20, index)), np.array([index, *draws()])


def mapped(sample):
    assert sample["n"] != 11
    return {"n": sample["n"], "draws": np.array(draws())}


KINDS = {
    "map": lambda: NUMBERS.map(mapped),
    "decode": lambda: fl.Dataset.from_arrays(
        [[b"%d" % n for n in range(30)]],
        [fl.Field("n", lambda n, rng: np.array([1 / (int(n) - 11), rng.random(), *draws()]), rng=True)],
    ),
    "sequence": lambda: fl.Dataset.from_sequence(Noisy()),
    "sequence with fields": lambda: fl.Dataset.from_sequence(
        Noisy(), (fl.Image(None, T.RandomResizedCrop(8)), fl.Array())
    ),
    "mix": lambda: fl.mix(
        [KINDS["sequence with fields"]().map(lambda row: (row[0], row[1] + draws()[0]))] * 2, [1, 2]
    ),
}


def rows(batch):
    columns = batch.values() if isinstance(batch, dict) else batch
    return [[value.tolist() for value in row] for row in zip(*columns, strict=True)]


def children():
    return [child for child in psutil.Process().children() if child.cmdline() == psutil.Process().cmdline()]


@pytest.mark.filterwarnings("ignore:.*was skipped")
@pytest.mark.parametrize("kind", KINDS)
def test_results_depend_on_neither_workers_nor_ranks_and_resume(kind):
    def loaders(workers, world_size):
        options = {"global_batch_size": 6, "shuffle": True, "on_error": "skip", "world_size": world_size}
        return [
            fl.Loader(KINDS[kind](), rank=rank, workers=workers, last_batch="drop", **options)
            for rank in range(world_size)
        ]

    def epoch(ranks):
        return [[row for batch in step for row in rows(batch)] for step in zip(*ranks, strict=True)]

    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    (alone,) = loaders(0, 1)
    first, second = epoch([alone]), epoch([alone])
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    drawn = [number for step in first + second for row in step for number in row[-1][-4:]]
    assert len(set(drawn)) == len(drawn)

    (pooled,) = loaders(3, 1)
    batches = iter(pooled)
    assert [rows(next(batches)) for _ in range(2)] == first[:2]
    state = pooled.state_dict()
    assert list(map(rows, batches)) == first[2:]
    assert (epoch([pooled]), pooled.skipped) == (second, alone.skipped)
    resumed = loaders(1, 2)
    for loader in resumed:
        loader.load_state_dict(state)
    assert epoch(resumed) == first[2:]


def test_by_default_the_global_generators_are_left_alone():
    random.seed(5)
    (batch,) = fl.Loader(NUMBERS.map(lambda _: random.random()), 50)
    generator = random.Random(5)
    assert batch.tolist() == [generator.random() for _ in range(50)]


@pytest.mark.parametrize("fields", [None, (fl.Int(),)])
def test_functions_run_in_that_many_other_processes_which_end_with_the_pass(fields):
    class Pids:
        def __len__(self):
            return 64

        def __getitem__(self, index):
            time.sleep(0.002)
            return (os.getpid(),)

    loader = fl.Loader(fl.Dataset.from_sequence(Pids(), fields), 4, workers=2)
    assert len({pid for (pids,) in loader for pid in pids} - {os.getpid()}) == 2
    assert not children()
    batches = iter(loader)
    next(batches)
    assert len(children()) == 2
    del batches
    assert not children()


@pytest.mark.parametrize("kind", ["map", "sequence with fields"])
def test_an_error_comes_in_its_turn_with_its_cause(kind):
    seen = []
    with pytest.raises(fl.DataError, match=r": 11: .* failed") as caught:
        seen.extend(fl.Loader(KINDS[kind](), 2, workers=3))
    assert len(seen) == 5
    assert isinstance(caught.value.__cause__, AssertionError | KeyError)
    assert "test_workers.py" in str(caught.value.__cause__.__cause__)


def test_the_engines_error_comes_in_its_turn_too():
    data, seen = fl.Dataset.from_arrays([["1"] * 9 + ["x"]], [fl.Int()]), []
    with pytest.raises(fl.DataError, match='"x" is not a number'):
        seen.extend(fl.Loader(data.map(lambda row: time.sleep(0.01) or row), 1, workers=4))
    assert len(seen) == 9


@pytest.mark.parametrize("fields", [None, (fl.Int(),)])
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (
            lambda: os.kill(os.getpid(), signal.SIGKILL),
            "a worker was killed by SIGKILL. It may have run out of memory",
        ),
        (lambda: os._exit(3), "a worker exited with 3"),
        (lambda: time.sleep(600), "a worker has made no progress for 1 seconds"),
    ],
    ids=["kill", "exit", "hang"],
)
def test_a_worker_that_dies_or_hangs_names_its_sample(fault, words, fields):
    class Faulty:
        def __len__(self):
            return 40

        def __getitem__(self, index):
            return fault() if index == 21 else (index,)

    with pytest.raises(fl.WorkerError, match=f"<sequence>: 21: {words}"):
        list(fl.Loader(fl.Dataset.from_sequence(Faulty(), fields), 8, workers=2, timeout=1, on_error="skip"))
    assert not children()


STUCK = """
    import itertools, time, numpy as np
    def stuck(sample):
        if sample[0] >= 2:
            print("stuck", flush=True)
            # This never gives up the GIL.
            sum(itertools.count())
        return np.zeros(1 << 20)
    try:
        held = list(fl.Loader(fl.Dataset.from_arrays([np.arange(9)]).map(stuck), 1, workers=2))
    except KeyboardInterrupt:
        print("interrupted")
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_ctrl_c_or_a_kill(number):
    process = python(STUCK, start_new_session=True)
    assert "stuck" in process.stdout.readline()
    workers = psutil.Process(process.pid).children()
    mapped = [region.path for one in [psutil.Process(process.pid), *workers] for region in one.memory_maps()]
    assert not [path for path in mapped if path.startswith("/dev/shm")]
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    # The workers hold the pipes too, so this returns only once they have ended.
    out, err = finish(process, 0 if number == signal.SIGINT else -number)
    assert (len(workers), "interrupted" in out, err) == (2, number == signal.SIGINT, "")


def test_arrays_are_aligned_and_writable_and_any_number_may_be_held():
    gc.collect()
    before = psutil.Process().num_fds()
    for size in (3, 20_000):
        held = list(
            fl.Loader(NUMBERS.map(lambda sample, size=size: np.full(size, sample["n"])), 1, workers=2)
        )
        assert [batch[0, -1] for batch in held] == list(range(50))
        assert all(batch.flags.writeable and batch.ctypes.data % 64 == 0 for batch in held)
        assert psutil.Process().num_fds() <= before


def test_a_result_that_cannot_be_pickled():
    with pytest.raises(fl.ArgumentTypeError, match="cannot leave its worker"):
        list(fl.Loader(NUMBERS.map(lambda sample: lambda: 1), 5, workers=1))


Padded = namedtuple("Padded", ["ids", "lengths"])


@pytest.mark.parametrize("workers", [None, 2])
def test_collate_fn_gets_the_samples_as_indexing_gives_them(workers):
    data = fl.Dataset.from_arrays({"ids": [np.arange(n + 1) for n in range(6)], "name": list("abcdef")})
    batches = list(fl.Loader(data, 4, collate_fn=list, workers=workers))
    assert str(batches) == str([[data[at] for at in range(4)], [data[4], data[5]]])

    def pad(samples):
        rows = [torch.from_numpy(sample["ids"]) for sample in samples]
        return Padded(torch.nn.utils.rnn.pad_sequence(rows, True), [np.array(len(row)) for row in rows])

    batch = next(iter(fl.Loader(data, 2, collate_fn=pad, workers=workers, output="torch", device="meta")))
    assert (batch.ids.shape, batch.ids.device.type, batch.lengths[1].device.type) == ((2, 2), "meta", "meta")
    with pytest.raises(ZeroDivisionError):
        list(fl.Loader(data, 2, collate_fn=lambda samples: 1 / 0, workers=workers))


def test_a_worker_reports_pictures_of_different_sizes():
    data = fl.Dataset.from_arrays([[picture(8, 8), picture(9, 8)]], [fl.Image()]).map(tuple)
    with pytest.raises(fl.ArgumentError, match=r"must have one size.*stack=False"):
        list(fl.Loader(data, 2, workers=1))


def test_stats_say_to_set_workers():
    loader = fl.Loader(NUMBERS.map(lambda sample: time.sleep(0.004) or sample), 10)
    list(loader)
    assert (loader.stats()["bottleneck"], "set workers" in loader.stats()["advice"]) == ("functions", True)


@pytest.mark.parametrize(
    ("keyword", "spelling"),
    [
        ("num_workers", "workers="),
        ("drop_last", 'last_batch="drop"'),
        ("pin_memory", 'device="cuda"'),
        ("transform", "transforms="),
    ],
)
def test_a_newcomers_keyword_gets_our_spelling(keyword, spelling, tmp_path):
    with pytest.raises(TypeError, match=f"Loader has no {keyword}=.*{spelling}"):
        fl.Loader(NUMBERS, 2, **{keyword: 1})
    with pytest.raises(fl.ArgumentTypeError, match=f"Dataset has no {keyword}=.*{spelling}"):
        fl.Dataset(tmp_path, **{keyword: 1})
