"""What a `map` function is given, and how its results are collated."""

import copy
import pickle

import numpy as np
import pytest

import feedline as fl
from feedline._generators import generator


def mapped(values):
    """The batch of a map that returns each of `values` in turn."""
    data = fl.Dataset.from_arrays([np.arange(len(values))]).map(lambda sample: values[sample[0]])
    (batch,) = fl.Loader(data, len(values))
    return batch


def test_a_map_gets_python_integers_and_booleans_and_other_numbers_in_their_own_types():
    columns = {name: np.ones(3, name) for name in ("int64", "bool", "uint8", "float32", "float64")}
    data = fl.Dataset.from_arrays(columns | {"rows": np.ones((3, 1), "int64"), "text": ["a", "猫", ""]})
    (batch,) = fl.Loader(data.map(lambda sample: list(map(type, sample.values()))), 3)
    assert batch == [[int, bool, np.uint8, np.float32, np.float64, np.ndarray, str]] * 3


@pytest.mark.parametrize(
    "values",
    [
        [1, -2],
        [True, False],
        [0.5, float("nan")],
        [1, 0.5],
        [2**63, 2**64 - 1],
        [np.float16(1), np.float16(2)],
        [np.uint64(2**64 - 1), np.uint64(0)],
        [np.uint8(1), np.int8(-1)],
        [np.complex64(1j), np.complex64(2)],
        [np.array(1), np.array(2)],
        [np.ones((2, 3), "f4"), np.arange(6, dtype="i2").reshape(3, 2).T],
        [np.ones((0, 3)), np.ones((0, 3))],
    ],
    ids=str,
)
def test_numbers_are_stacked_as_numpy_stacks_them(values):
    batch, expected = mapped(values), np.stack([np.asarray(value) for value in values])
    np.testing.assert_array_equal(batch, expected, strict=True)
    assert batch.size == 0 or batch.ctypes.data % 64 == 0


@pytest.mark.parametrize(
    "values", [[1, 2**64], ["a", "b"], [np.timedelta64(1, "s")] * 2, [(1,), (1, 2)]], ids=str
)
def test_other_values_stay_a_list(values):
    batch = mapped(values)
    assert (type(batch), batch) == (list, values)


SEEDS = [0, 1, 2**32 - 1, 2**32, 2**64 - 1, *np.random.default_rng(0).bit_generator.random_raw(200).tolist()]


def test_a_generator_has_the_state_that_numpy_gives_its_seed():
    for at, seed in enumerate(SEEDS):
        ours, theirs = generator(at % 2, at // 2, seed), np.random.PCG64([at % 2, at // 2, seed])
        assert (type(ours), ours.bit_generator.state) == (np.random.Generator, theirs.state)


def test_a_generator_spawns_copies_and_describes_itself_as_numpys_own():
    def behaviour(rng):
        sequence = rng.bit_generator.seed_seq
        others = [
            *rng.spawn(2),
            *rng.spawn(1)[0].spawn(1),
            copy.deepcopy(rng),
            pickle.loads(pickle.dumps(rng)),
        ]
        others += [np.random.default_rng(sequence), np.random.Generator(np.random.Philox(sequence))]
        others += [np.random.default_rng(child) for child in copy.copy(sequence).spawn(1)]
        facts = [sequence.entropy, sequence.spawn_key, sequence.n_children_spawned, sequence.pool_size]
        facts += [sequence.pool.tolist(), sequence.state, repr(sequence), sequence.generate_state(4).tolist()]
        return (
            [other.random() for other in [rng, *others]],
            facts,
            isinstance(sequence, np.random.SeedSequence),
        )

    assert behaviour(generator(1, 2, SEEDS[-1])) == behaviour(np.random.default_rng([1, 2, SEEDS[-1]]))
    assert b"feedline" not in pickle.dumps(generator(1, 2, 3))


def test_generators_that_are_kept_go_on_with_the_draws_of_release_0_1():
    field = fl.Field("x", lambda _, rng: int(rng.integers(1000)), rng=True)
    data = fl.Dataset.from_arrays([["a", "b", "c"]], [field]).map(
        lambda sample, rng: (*sample, rng), rng=True
    )
    ((first, kept),) = fl.Loader(data, 3, shuffle=True, seed=5)
    later = [[int(one.integers(1000)) for one in (rng, *rng.spawn(2))] for rng in kept]
    assert (first.tolist(), later) == ([323, 695, 329], [[672, 252, 310], [896, 155, 749], [543, 835, 448]])
