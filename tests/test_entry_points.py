"""Later epochs of JPEGs, which start from the entry points that earlier ones have learnt."""

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from support import encode, picture, write_shards


def epochs(data, **options):
    loader = fl.Loader(data, 4, shuffle=True, threads=3, **options)
    return np.concatenate([np.stack(batch, 1) for _ in range(4) for batch in loader])


@pytest.mark.slow
def test_every_epoch_equals_that_of_a_loader_with_no_room_to_learn(tmp_path):
    def photo(number):
        return encode(picture(300 + number, 280, number), quality=95, subsampling=number % 3)

    samples = [{"__key__": str(n), "a.jpg": photo(n), "b.jpg": photo(n + 1)} for n in range(12)]
    assert min(len(sample["a.jpg"]) for sample in samples) > 16 << 10
    fields = [fl.Image(name, [T.RandomResizedCrop(32)], view=name) for name in ("a.jpg", "b.jpg")]
    data = fl.Dataset(write_shards(tmp_path, samples), fields)
    # In the mix, two threads often decode one sample at once.
    for some in (data, data.select([7, 2, 5, 3]), fl.mix([data, data.select([1])], [1, 1])):
        assert np.array_equal(epochs(some), epochs(some, memory_limit=0))
