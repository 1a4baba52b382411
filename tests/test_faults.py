"""A store that misbehaves."""

import collections
import itertools
import os
import random
import threading
import time

import pytest

import feedline as fl
import s3_server
from feedline.fs import S3FileSystem
from s3_proxy import Reply, refusal
from support import get, labels, numbered, numbers, put, rows, training_fields, write_folder, write_shards

FAULTS = [429, 500, 503, "reset", "cut", "stall"]


@pytest.mark.parametrize("fault", [408, 429, 500, 503, "drop", "reset", "cut", "stall"])
def test_passing_faults_are_ridden_out(remote_shards, proxy, cache, fault):
    seen = collections.Counter()

    def fail_the_first_try(request):
        # A body that was cut is asked for again from where it broke, so only its end is the same.
        name = request.method, request.path, request.headers.get("range", "").rpartition("-")[2]
        seen[name] += 1
        return fault if seen[name] == 1 and request.reads_shard else None

    proxy.rule = fail_the_first_try
    data = fl.Dataset(remote_shards, training_fields(), storage_options=proxy.options | {"timeout": 0.5})
    assert labels(fl.Loader(data, 8)) == list(range(100))
    assert max(count for (_, path, _), count in seen.items() if path.endswith(".tar")) > 1


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (503, fl.UnavailableError),
        ("stall", fl.UnavailableError),
        (403, fl.AccessError),
        (404, fl.NotFoundError),
    ],
)
def test_an_outage_is_never_skipped_and_never_ends_an_epoch(remote_shards, proxy, fault, error):
    data = fl.Dataset(
        remote_shards, training_fields(), storage_options=proxy.options | {"timeout": 0.5, "retry_for": 1}
    )
    proxy.rule = lambda request: fault if "part-02" in request.path else None
    loader = fl.Loader(data, 10, on_error="skip")
    batches = iter(loader)
    assert labels(next(batches) for _ in range(6)) == list(range(60))
    for _ in range(2):
        with pytest.raises(error, match=r"part-02\.tar"):
            next(batches)
    assert loader.skipped == []

    proxy.rule = lambda request: None
    loader.load_state_dict(loader.state_dict())
    assert labels(loader) == list(range(60, 100))


def failing_one_in_ten(proxy):
    """Each kind of fault in turn, on a seeded tenth of the requests. It gives those that it has made."""
    rng, kinds, made, turn = random.Random(0), itertools.cycle(FAULTS), [], threading.Lock()

    def rule(request):
        with turn:
            if rng.random() < 0.1:
                made.append(next(kinds))
                return made[-1]
        return None

    proxy.rule = rule
    return made


@pytest.mark.parametrize("kind", ["tars", "folder"])
@pytest.mark.parametrize("cached", [False, True])
def test_an_epoch_is_the_same_with_a_tenth_of_requests_failing(tmp_path, upload, proxy, cache, kind, cached):
    samples = numbered(400)
    if kind == "tars":
        write_shards(tmp_path, samples, [10] * 40)
    else:
        write_folder(tmp_path, [(f"{at % 20:02}/{at}.jpg", one["jpg"]) for at, one in enumerate(samples)])

    def epoch(source, **options):
        data = fl.Dataset(
            source, training_fields(), storage_options=proxy.options | {"timeout": 1}, **options
        )
        return [rows(batch) for batch in fl.Loader(data, 8, shuffle=True, block_size=2)]

    url, made = upload(tmp_path), failing_one_in_ten(proxy)
    assert epoch(url, cache=cached) == epoch(tmp_path)
    assert set(made) == set(FAULTS)


def test_files_are_written_and_read_with_a_tenth_of_requests_failing(proxy, prefix, tmp_path):
    files = [(f"{at}", os.urandom(size)) for at, size in enumerate([0, 20 << 20, *range(1, 60)])]
    made, options = failing_one_in_ten(proxy), proxy.options | {"timeout": 1}
    fl.copy(write_folder(tmp_path / "from", files), prefix, options)
    fl.copy(prefix, tmp_path / "to", options)
    assert {path.name: path.read_bytes() for path in (tmp_path / "to").iterdir()} == dict(files)
    assert set(made) == set(FAULTS)


def test_an_epoch_outlives_a_restart_of_the_server(tmp_path, minio):
    samples = [{"__key__": str(n), "bin": n.to_bytes(2, "big") * 10_000} for n in range(4000)]
    folder, options = write_shards(tmp_path / "data", samples, [1000] * 4), {"shuffle": True, "block_size": 4}
    with s3_server.serve(tmp_path) as server:
        data = fl.Dataset(server.upload(folder, "a"), (fl.Bytes("bin"),), storage_options=server.options)
        loader = fl.Loader(data, 8, threads=2, **options)
        batches = iter(loader)
        found = numbers(itertools.islice(batches, 20))
    assert loader.stats()["bytes_read"] < 60e6
    rest = threading.Thread(target=lambda: found.extend(numbers(batches)))
    rest.start()
    with s3_server.serve(tmp_path, server.port):
        rest.join()
    assert found == numbers(fl.Loader(fl.Dataset(folder, (fl.Bytes("bin"),)), 8, **options))


def test_retry_after_is_waited_for(proxy, prefix):
    times = []

    def rule(request):
        times.append(time.monotonic())
        return Reply(503, headers=(("Retry-After", "2"),)) if len(times) == 1 else None

    put(f"{prefix}/a", b"a", proxy.options)
    proxy.rule = rule
    assert get(f"{prefix}/a", proxy.options) == b"a"
    assert times[1] - times[0] >= 2


@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_a_straggler_gets_a_second_request(proxy, prefix, method):
    put(f"{prefix}/a", b"a", proxy.options)
    proxy.rule = lambda request: "stall" if request.method == method and not proxy.stalled.is_set() else None
    # There are no retries, so only a second request beside the first can succeed.
    assert get(f"{prefix}/a", proxy.options | {"timeout": 15, "retry_for": 0}) == b"a"
    assert proxy.stalled.is_set()


@pytest.mark.parametrize("honours_if_match", [True, False])
def test_an_object_that_changes_is_never_spliced(proxy, prefix, honours_if_match):
    put(f"{prefix}/a", bytes(2 << 20), proxy.options)
    with fl.open(f"{prefix}/a", "rb", proxy.options) as file:
        assert file.read(10) == bytes(10)
        put(f"{prefix}/a", b"x" * (2 << 20), proxy.options)
        if not honours_if_match:
            headers = ("ETag", '"other"'), ("Content-Range", f"bytes 0-9/{2 << 20}")
            proxy.rule = lambda request: Reply(206, b"x" * 10, headers)
        with pytest.raises(fl.StorageError, match=r"/a: it changed"):
            file.read()


def test_a_join_whose_answer_is_lost_counts_and_one_that_fails_late_is_tried_again(proxy, prefix):
    answers = iter([refusal(200, "InternalError"), "lose"])
    proxy.rule = lambda request: (
        next(answers, None) if request.method == "POST" and "uploadId" in request.path else None
    )
    put(f"{prefix}/a", content := os.urandom(9 << 20), proxy.options)
    assert get(f"{prefix}/a", proxy.options) == content
    # An old object of the same size does not pass for the new one.
    proxy.rule = lambda request: (
        refusal(404, "NoSuchUpload") if request.method == "POST" and "uploadId" in request.path else None
    )
    with pytest.raises(fl.StorageError, match="aborted"):
        put(f"{prefix}/a", bytes(9 << 20), proxy.options)


def test_a_page_that_is_no_listing_is_never_an_empty_one(proxy, prefix):
    proxy.rule = lambda request: Reply(200, b"<html>Please log in</html>")
    with pytest.raises(fl.UnavailableError, match="not what such a store gives"):
        fl.Dataset(f"{prefix}/", storage_options=proxy.options | {"retry_for": 0})


@pytest.mark.parametrize("scheme", ["s3", "obs"])
@pytest.mark.parametrize("size", [99, 9 << 20])
def test_a_body_that_is_damaged_on_its_way_is_sent_again(minio, proxy, prefix, scheme, size):
    url, flips = prefix.replace("s3", scheme, 1) + "/a", ["flip"]
    proxy.rule = lambda request: flips.pop() if flips and request.method == "PUT" else None
    put(url, content := os.urandom(size), proxy.options)
    assert (flips, get(url, proxy.options)) == ([], content)


@pytest.mark.parametrize("step", ["POST uploads", "PUT partNumber", "POST uploadId", "GET prefix", "DELETE "])
def test_an_error_within_a_200_counts_as_what_it_is(proxy, prefix, step):
    def failing(*answers):
        method, parameter, rest = *step.split(" "), iter(answers)
        proxy.rule = lambda request: (
            next(rest, None) if request.method == method and parameter in ["", *request.query] else None
        )

    def work():
        fs.pipe_file(f"{prefix}/a", bytes(6 << 20))
        assert len(fs.ls(prefix)) == 1
        fs.rm_file(f"{prefix}/a")
        assert not fs.exists(f"{prefix}/a")

    fs = S3FileSystem(**proxy.options, part_size=5 << 20)
    failing(refusal(200, "ServiceUnavailable"), refusal(200, "NeverSeenBefore"))
    work()
    failing(refusal(200, "AccessDenied"))
    with pytest.raises(fl.AccessError):
        work()


@pytest.mark.parametrize("depth", [0, 60_000])
def test_a_garbled_listing_is_an_error(proxy, depth):
    nested = "<Properties>" * depth + "</Properties>" * depth
    entries = f"<Contents>{nested}</Contents><Contents><Key>a.tar</Key><Size>{2**64 - 1}</Size></Contents>"
    proxy.rule = lambda request: Reply(200, f"<ListBucketResult>{entries}</ListBucketResult>".encode())
    with pytest.raises(fl.UnavailableError, match="not what such a store gives"):
        fl.Dataset("s3://data/", storage_options=proxy.options | {"retry_for": 0})


@pytest.mark.parametrize(("cycle", "problem"), [(2, "circle"), (10**9, "FEEDLINE_MAX_FILES")])
def test_a_listing_that_never_ends_is_an_error(proxy, monkeypatch, cycle, problem):
    def page(request):
        number = len(proxy.requests) % cycle
        more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{number}</NextContinuationToken>"
        return Reply(
            200,
            f"<ListBucketResult>{more}<Contents><Key>{number}</Key></Contents></ListBucketResult>".encode(),
        )

    proxy.rule = page
    monkeypatch.setenv("FEEDLINE_MAX_FILES", "10")
    with pytest.raises(fl.Error, match=problem):
        fl.Dataset("s3://data/", storage_options=proxy.options)


def test_a_size_that_no_memory_holds_is_an_error(proxy):
    proxy.rule = lambda request: Reply(200, headers=(("Content-Length", str(1 << 49)),))
    with pytest.raises(MemoryError):
        get("s3://data/a", proxy.options)
