"""The seven rules of the boundary between Python and the engine."""

import gc
import json
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import feedline as fl
from support import finish, labels, python, rows, training_fields


def engine_threads():
    if not Path("/proc/self/task").exists():
        pytest.skip("threads are counted through /proc")
    names = []
    for task in Path("/proc/self/task").iterdir():
        try:
            names.append((task / "comm").read_text())
        except OSError:
            continue
    return sum(name.startswith(("feedline-decode", "feedline-plan")) for name in names)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


@pytest.fixture
def data(shards):
    gc.collect()
    return fl.Dataset(shards, training_fields(64))


def test_1_batches_are_aligned_writable_and_not_copied(data):
    for size in (1, 7):
        for array in list(next(iter(fl.Loader(data, size))).values())[1:]:
            assert (array.ctypes.data % 64, array.flags.writeable, array.flags.c_contiguous) == (
                0,
                True,
                True,
            )
            assert type(array.base).__name__ == "Memory"
    assert next(iter(fl.Loader(data, 7, output="torch")))["image"].data_ptr() % 64 == 0


@pytest.mark.parametrize(
    "keep", [lambda image: image, lambda image: image[1:, :, ::2], memoryview, torch.from_numpy]
)
def test_2_forty_batches_can_be_held_at_once(data, keep):
    loader = fl.Loader(data, 2, shuffle=True)
    held = [
        (keep(batch["image"]), np.asarray(keep(batch["image"])).copy())
        for batch, _ in zip(loader, range(40), strict=False)
    ]
    for batch in loader:
        batch["image"][...] = np.nan
    del loader, batch
    gc.collect()
    assert len(held) == 40
    assert all(np.array_equal(view, copy) for view, copy in held)


def test_2_a_buffer_that_nothing_refers_to_is_used_again(data):
    assert len({batch["image"].ctypes.data for batch in fl.Loader(data, 2, prefetch=2)}) <= 8


@pytest.mark.parametrize("ending", ["close", "collect", "exhaust"])
def test_3_threads_start_with_the_first_batch_and_end_with_the_iterator(data, ending):
    batches = iter(fl.Loader(data, 2, threads=3))
    assert engine_threads() == 0
    first = next(batches)
    assert eventually(lambda: engine_threads() >= 3)
    if ending == "close":
        batches.close()
        with pytest.raises(fl.ClosedError):
            next(batches)
    elif ending == "collect":
        del batches
    else:
        assert len(list(batches)) == 49
        assert next(batches, None) is None
    assert eventually(lambda: engine_threads() == 0)
    assert first["label"].tolist() == [0, 1]


def test_3_close_from_another_thread_ends_a_stalled_wait(remote_shards, proxy):
    batches = iter(fl.Loader(fl.Dataset(remote_shards, storage_options=proxy.options | {"timeout": 9999}), 2))
    proxy.rule = lambda request: "stall"
    # This thread can only run if the wait has released the GIL.
    threading.Thread(target=lambda: proxy.stalled.wait() and batches.close()).start()
    with pytest.raises(fl.ClosedError):
        next(batches)
    assert eventually(lambda: engine_threads() == 0)


@pytest.mark.parametrize(
    "last_words",
    [
        "next(batches)",
        "next(batches); sys.exit()",
        "in_daemon(lambda: [0 for _ in batches])",
        "in_daemon(lambda: [list(loader) for _ in range(10**9)])",
    ],
)
def test_3_exit_with_a_live_iterator_is_clean(remote_shards, proxy, last_words):
    fl.Dataset(remote_shards, storage_options=proxy.options)
    proxy.rule = lambda request: "stall" if request.reads_shard and "part-02" in request.path else None
    code = f"""
        import json, threading, time

        def in_daemon(work):
            threading.Thread(target=work, daemon=True).start()
            time.sleep(0.3)

        data = fl.Dataset(sys.argv[1], support.training_fields(), storage_options=json.loads(sys.argv[2]))
        loader = fl.Loader(data, 2)
        batches = iter(loader)
        {last_words}
    """
    assert finish(python(code, remote_shards, json.dumps(proxy.options | {"timeout": 9999}))) == ("", "")


@pytest.mark.parametrize(
    ("ready", "wait"),
    [
        ("", "open_data()"),
        ("data = open_data()", "next(iter(fl.Loader(data, 2)))"),
        ("data = open_data()", "data[0]"),
        (
            "out = fl.ShardWriter(url + '/new-%d.tar', storage_options=options); "
            "out.write({'__key__': 'a', 'cls': 1})",
            "out.close()",
        ),
    ],
)
def test_4_ctrl_c_ends_a_wait_on_a_stalled_server(remote_shards, proxy, cache, ready, wait):
    if ready:
        fl.Dataset(remote_shards, storage_options=proxy.options)
    proxy.rule = lambda request: "stall" if request.reads_shard or request.method == "PUT" else None
    code = f"""
        import json, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        url, options = sys.argv[1], json.loads(sys.argv[2])
        open_data = lambda: fl.Dataset(url, storage_options=options)
        {ready}
        try:
            {wait}
        except KeyboardInterrupt:
            print("interrupted")
    """
    process = python(code, remote_shards, json.dumps(proxy.options | {"timeout": 9999}))
    assert proxy.stalled.wait(120)
    process.send_signal(signal.SIGINT)
    assert finish(process)[0] == "interrupted\n"


def test_4_a_signal_handler_can_save_the_state_during_a_wait(remote_shards, proxy):
    loader = fl.Loader(fl.Dataset(remote_shards, storage_options=proxy.options | {"timeout": 9999}), 10)
    proxy.rule = lambda request: "stall" if "part-02" in request.path else None
    batches = iter(loader)
    for _ in range(6):
        next(batches)

    def save_and_stop(*_):
        raise SystemExit(loader.state_dict()["step"])

    before = signal.signal(signal.SIGUSR1, save_and_stop)
    threading.Timer(0.3, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1)).start()
    with pytest.raises(SystemExit, match="6"):
        next(batches)
    signal.signal(signal.SIGUSR1, before)


def test_5_after_a_fork_a_description_works_and_a_live_iterator_raises(remote_shards, s3):
    code = """
        import json, os
        data = fl.Dataset(sys.argv[1], support.training_fields(64), storage_options=json.loads(sys.argv[2]))
        loader = fl.Loader(data, 2, shuffle=True)
        batches = iter(loader)
        seen = [next(batches)]
        for _ in range(10):
            seen.append(next(batches))
            if os.fork() == 0:
                try:
                    next(batches)
                except fl.ClosedError as error:
                    assert "fork" in str(error)
                    del batches, seen
                    assert data[7]["label"] == 7 and sorted(support.labels(loader)) == list(range(100))
                    print("child")
                sys.exit()
            assert os.wait()[1] == 0
        assert sorted(support.labels([*seen, *batches])) == list(range(100))
    """
    assert finish(python(code, remote_shards, json.dumps(s3.options)))[0] == "child\n" * 10


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.slow
def test_5_a_dataset_works_in_dataloader_workers(remote_shards, s3, start):
    data = fl.Dataset(remote_shards, training_fields(), storage_options=s3.options)
    assert labels(
        torch.utils.data.DataLoader(data, 16, num_workers=2, multiprocessing_context=start)
    ) == list(range(100))


def test_6_decoding_goes_on_while_python_holds_the_gil(shards):
    code = """
        import ctypes
        loader = fl.Loader(fl.Dataset(sys.argv[1], support.training_fields()), 1, shuffle=True, prefetch=90)
        batches = iter(loader)
        sys.setswitchinterval(9999)
        next(batches)
        # Neither this sleep nor stats() lets go of the GIL.
        while loader.stats()["reads"] < 91:
            ctypes.PyDLL(None).usleep(1000)
        print(loader.stats()["batches"])
    """
    assert finish(python(code, shards))[0] == "1\n"


def test_6_users_functions_never_run_on_a_decode_thread(shards):
    seen = set()

    def note(value):
        seen.add(threading.get_native_id())
        return value

    assert len(list(fl.Loader(fl.Dataset(shards, (fl.Field("cls", note),)).map(note), 10, threads=4))) == 10
    assert seen == {threading.get_native_id()}


def test_7_a_panic_on_the_calling_thread_becomes_an_exception(data):
    with pytest.raises(fl.InternalError, match="out of bounds"):
        data._engine.describe(data._engine.get([0], 0)[0], 5)


def test_threads_can_share_an_iterator(data):
    batches, got = iter(fl.Loader(data, 3)), []
    threads = [threading.Thread(target=lambda: got.extend(batches)) for _ in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    assert sorted(map(rows, got)) == [rows(batch) for batch in fl.Loader(data, 3)]
