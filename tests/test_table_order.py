"""What is fetched of a table in a bucket, and the order that follows its units."""

import itertools
import json
import lzma
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from support import ranks

ROWS, BLOB = 4800, 10_000
PAGES = {"use_dictionary": False, "write_batch_size": 8, "data_page_size": 200_000}
SHAPES = {
    "small groups": {"row_group_size": 100},
    "page index": PAGES | {"write_page_index": True},
    "page headers": PAGES,
}
FIELDS = {"n": fl.Int("n"), "blob": fl.Bytes("blob"), "valid": fl.Valid()}


def table():
    """48 MB that do not compress. A blob starts with its row's number."""
    rng = np.random.default_rng(0)
    return pa.table({"n": range(ROWS), "blob": [n.to_bytes(2, "big") + rng.bytes(BLOB) for n in range(ROWS)]})


@pytest.fixture(scope="module", params=SHAPES)
def stored(request, tmp_path_factory, upload):
    folder, whole = tmp_path_factory.mktemp("table"), table()
    pq.write_table(whole[:3000], folder / "a.parquet", **SHAPES[request.param])
    pq.write_table(whole[3000:], folder / "b.parquet", **SHAPES[request.param])
    return folder, upload(folder)


def steps(loaders, count=None):
    found = []
    for step in itertools.islice(zip(*loaders, strict=True), count):
        rows = [row for batch in step for row in zip(*batch.values(), strict=True) if row[2]]
        assert all(int.from_bytes(blob[:2], "big") == n for n, blob, _ in rows)
        found.append([int(row[0]) for row in rows])
    return found


def fetched(proxy):
    requests, proxy.requests = proxy.requests, []
    return sum(one.size for one in requests if one.method == "GET" and one.path.endswith(".parquet"))


def test_every_world_size_sees_each_row_once_and_resumes(stored):
    data, options = fl.Dataset(stored[0], FIELDS), {"global_batch_size": 24, "shuffle": True}
    (first,) = ranks(data, 1, **options)
    whole = steps([first])
    assert sorted(itertools.chain(*whole)) == list(range(ROWS))
    assert steps([first], 3) != whole[:3]
    first.set_epoch(0)
    steps([first], 77)
    assert first.state_dict()["version"] == 2
    later = ranks(data, 3, **options)
    for loader in later:
        loader.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert steps(later) == whole[77:]


@pytest.mark.parametrize("world_size", [1, 4])
def test_the_ranks_fetch_each_unit_about_once(stored, proxy, world_size):
    data = fl.Dataset(stored[1], FIELDS, storage_options=proxy.options)
    fetched(proxy)
    assert len(steps(ranks(data, world_size, global_batch_size=32, shuffle=True))) == ROWS // 32
    assert fetched(proxy) <= 1.15 * ROWS * BLOB


def test_only_the_columns_and_pages_that_are_needed_are_fetched(stored, proxy):
    data = fl.Dataset(stored[1], FIELDS, storage_options=proxy.options)
    fetched(proxy)
    assert len(list(fl.Loader(data.with_fields((fl.Int("n"),)), 100, shuffle=True))) == 48
    assert fetched(proxy) < 200_000
    assert data[2000]["n"] == 2000
    assert fetched(proxy) < 1_200_000


def test_the_second_opening_reads_no_footer(stored, proxy, cache):
    sizes = [(len(fl.Dataset(stored[1], storage_options=proxy.options)), fetched(proxy)) for _ in range(2)]
    assert sizes[0][1] > 0
    assert sizes[1] == (ROWS, 0)


def test_a_split_and_a_mix_keep_their_rows(stored):
    train, held_out = fl.Dataset(stored[0], FIELDS).split([0.9, 0.1])
    seen = itertools.chain(*steps([fl.Loader(fl.mix([train, held_out], [9, 1], ROWS), 16, shuffle=True)]))
    assert sorted(seen) == list(range(ROWS))


def test_a_damaged_state_is_refused(stored):
    loader = fl.Loader(fl.Dataset(stored[0], FIELDS), 8, shuffle=True)
    with pytest.raises(fl.Error, match="damaged"):
        loader.load_state_dict(loader.state_dict() | {"by_unit": [True, True]})


def test_sorted_labels_in_few_blocks_bring_a_warning(tmp_path):
    pq.write_table(
        table().append_column("label", pa.array(np.arange(ROWS) // 48)), tmp_path / "a.parquet", 100
    )
    with pytest.warns(fl.DataWarning, match="sorted.*feedline pack"):
        list(fl.Loader(fl.Dataset(tmp_path, (fl.Int(),)), 32, shuffle=True))


def test_a_frozen_state_keeps_its_order(tmp_path):
    folder = Path(__file__).parent / "frozen" / "units-v2"
    frozen = json.loads((folder / "state.json").read_text())
    (tmp_path / "rows.parquet").write_bytes(lzma.decompress((folder / "rows.parquet.xz").read_bytes()))
    loader = fl.Loader(fl.Dataset(tmp_path, (fl.Int("n"),)), 6, shuffle=True, seed=5)
    loader.load_state_dict(frozen["state"])
    assert [numbers.tolist() for (numbers,) in loader] == frozen["rest"]
