"""What a loader asks a bucket for."""

import pytest

import feedline as fl
from support import numbers, rows, training_fields, write_shards


def test_a_bucket_gives_the_batches_that_a_folder_does(shards, remote_shards, s3):
    for options in ({}, {"shuffle": True}, {"shuffle": True, "block_size": 7, "rank": 1, "world_size": 3}):
        here, there = (
            [
                rows(batch)
                for batch in fl.Loader(
                    fl.Dataset(source, training_fields(), storage_options=s3.options), 8, **options
                )
            ]
            for source in (shards, remote_shards)
        )
        assert here == there


@pytest.mark.parametrize("shuffle", [False, True])
def test_ranks_fetch_each_byte_once_between_them(bulky, proxy, shuffle):
    data = fl.Dataset(bulky, (fl.Bytes("bin"),), storage_options=proxy.options)
    proxy.take_shard_reads()
    loaders = [
        fl.Loader(data, 10, shuffle=shuffle, block_size=10, rank=rank, world_size=4) for rank in range(4)
    ]
    assert sorted(number for loader in loaders for number in numbers(loader)) == list(range(1000))
    reads = proxy.take_shard_reads()
    assert (
        sum(read.size for read in reads)
        == sum(loader.stats()["bytes_read"] for loader in loaders)
        <= 1000 * 20_992
    )
    assert len(reads) < 250


def test_small_data_is_fetched_once_for_all_epochs(bulky, proxy):
    loader = fl.Loader(fl.Dataset(bulky, (fl.Bytes("bin"),), storage_options=proxy.options), 50, shuffle=True)
    proxy.take_shard_reads()
    assert numbers(loader) != numbers(loader)
    reads = proxy.take_shard_reads()
    assert len(reads) < 25
    assert sum(read.size for read in reads) <= 1000 * 20_992


def test_resuming_fetches_only_what_is_left(bulky, proxy):
    loader = fl.Loader(
        fl.Dataset(bulky, (fl.Bytes("bin"),), storage_options=proxy.options), 4, shuffle=True, block_size=2
    )
    loader.load_state_dict(loader.state_dict(step=225))
    proxy.take_shard_reads()
    wanted = set(numbers(loader))
    first = {"00": 0, "01": 500, "02": 623}
    fetched = {
        first[read.path[-6:-4]] + at // 20_992
        for read in proxy.take_shard_reads()
        for at in read.span[::20_992]
    }
    assert fetched == wanted


def test_past_the_memory_limit_blocks_spill_and_the_order_stays(bulky, s3):
    data = fl.Dataset(bulky, (fl.Bytes("bin"),), storage_options=s3.options)
    roomy, tight = (
        fl.Loader(data, 8, shuffle=True, block_size=10, memory_limit=limit) for limit in (None, 500_000)
    )
    assert numbers(roomy) == numbers(tight)
    assert roomy.stats()["bytes_spilled"] == 0 < tight.stats()["bytes_spilled"]


@pytest.mark.parametrize("shuffle", [False, True])
def test_tiny_local_samples_are_read_a_stretch_at_a_time(tmp_path, shuffle):
    samples = [{"__key__": str(n), "txt": b"number %d" % n} for n in range(3000)]
    data = fl.Dataset(write_shards(tmp_path, samples, [1001, 1999]), (fl.Key(), fl.Text()))
    loader = fl.Loader(data, 8, shuffle=shuffle, block_size=100)
    pairs = [pair for batch in loader for pair in zip(*batch, strict=True)]
    assert sorted(pairs) == sorted((str(n), f"number {n}") for n in range(3000))
    assert loader.stats()["reads"] < 500
