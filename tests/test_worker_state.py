"""The position of a loader that a `DataLoader`'s workers read."""

import copy
import itertools

import numpy as np
import pytest
from torch.utils.data import DataLoader, IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader

import feedline as fl
import feedline.compat as wds

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:'set_vital'")


def make(mapped=True):
    data = fl.Dataset.from_arrays((np.arange(18),))
    return fl.Loader(data.map(tuple) if mapped else data, 4, shuffle=True)


def take(batches, count=None):
    return [x.tolist() for (x,) in itertools.islice(batches, count)]


def place(state):
    return state["epoch"], state["step"]


@pytest.fixture
def steps():
    """Four epochs of five steps."""
    loader = make()
    return [step for _ in range(4) for step in take(loader)]


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("persistent", [False, True])
def test_the_state_counts_the_batches_that_the_loop_has_had(steps, mapped, persistent):
    loader = make(mapped)
    outer, states = DataLoader(loader, None, num_workers=2, persistent_workers=persistent), []
    for _ in range(2):
        for step, _ in enumerate(outer, 1):
            states.append(loader.state_dict())
            assert loader.state_dict(step=step) == states[-1]
    assert list(map(place, states)) == [divmod(step, 5) for step in range(1, 11)]

    loader.load_state_dict(states[2])
    assert take(outer) + take(outer) == steps[3:10]
    # The workers have read to the end by the time that this loop is left.
    assert take(outer, 4) == steps[10:14]
    assert place(loader.state_dict()) == (2, 4)
    assert take(outer) == steps[10:15]


class Wrapper(IterableDataset):
    def __init__(self, loader, rounds=1):
        self.loader, self.rounds = loader, rounds

    def __iter__(self):
        for _ in range(self.rounds):
            yield from self.loader


@pytest.mark.parametrize("mapped", [False, True])
def test_inside_another_dataset_epochs_advance_and_the_state_needs_its_step(steps, mapped):
    loader = make(mapped)
    outer = DataLoader(Wrapper(loader), None, num_workers=2)
    assert take(outer) + take(outer) == steps[:10]
    with pytest.warns(fl.DataWarning, match="step=n"):
        loader.state_dict()
    assert [place(loader.state_dict(step)) for step in (3, 5)] == [(1, 3), (2, 0)]
    assert sorted(take(DataLoader(Wrapper(loader, 2), None, num_workers=2))) == sorted(steps[10:])


@pytest.mark.parametrize(("mapped", "method"), [(False, "fork"), (True, "fork"), (True, "forkserver")])
@pytest.mark.slow
def test_a_loaded_state_reaches_persistent_workers_inside_another_dataset(steps, mapped, method):
    loader, other = make(mapped), make()
    state = loader.state_dict() | {"epoch": 1, "step": 3}
    outer = DataLoader(
        Wrapper(loader), None, num_workers=2, persistent_workers=True, multiprocessing_context=method
    )
    assert take(outer) == steps[:5]
    loader.load_state_dict(state)
    assert take(outer) + take(outer) == steps[8:15]
    loader.set_epoch(1)
    assert take(outer) == steps[5:10]
    # A state brings its own order with it.
    for one in (loader, other):
        one.load_state_dict(state | {"block_size": [4], "window": [2]})
    assert take(outer) == take(other) != steps[8:10]


def fails_in_a_worker(dataset, kind):
    batches = iter(DataLoader(dataset, None, num_workers=2))
    with pytest.raises(kind, match="the loader itself"):
        next(batches)
    # Left to the garbage collector, it would wait five seconds for each worker.
    batches._shutdown_workers()


def test_a_wrapper_that_saves_the_state_of_workers_in_turn_is_warned():
    class Saving(Wrapper):
        def __iter__(self):
            yield self.loader.state_dict()

    fails_in_a_worker(Saving(make()), fl.DataWarning)


def test_workers_refuse_a_cycle():
    fails_in_a_worker(Wrapper(make().cycle()), fl.ArgumentError)


def resumes_from_anywhere(stateful, steps):
    """Takes states in the second of three epochs, and after it."""
    outer = stateful()
    seen, states = take(outer), {}
    for batch in outer:
        seen += take([batch])
        states[len(seen)] = [copy.deepcopy(outer.state_dict())]
    states[len(seen)].append(copy.deepcopy(outer.state_dict()))
    seen += take(outer)
    assert steps in (None, seen)
    epoch = len(seen) // 3
    for used in (epoch + 1, epoch + 2, 2 * epoch - 1, 2 * epoch):
        for state in states[used]:
            resumed = stateful()
            resumed.load_state_dict(state)
            assert (take(resumed) + take(resumed))[: len(seen) - used] == seen[used:]


@pytest.mark.parametrize(("workers", "mapped"), [(0, False), (2, False), (2, True)])
@pytest.mark.slow
def test_a_stateful_dataloader_resumes_a_loader(steps, workers, mapped):
    resumes_from_anywhere(lambda: StatefulDataLoader(make(mapped), None, num_workers=workers), steps[:15])


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stateful_dataloader_resumes_a_webdataset_in_its_epoch(shards, workers):
    def stateful():
        samples = wds.WebDataset(shards).shuffle(10).decode().to_tuple("cls")
        return StatefulDataLoader(samples, 16, num_workers=workers)

    resumes_from_anywhere(stateful, None)


def test_a_workers_state_of_another_version_is_refused(shards):
    samples = iter(wds.WebDataset(shards))
    with pytest.raises(fl.StateError, match="version 2"):
        samples.load_state_dict(samples.state_dict() | {"version": 2})
