"""Small files that ask for much memory are refused, in a process that cannot get it."""

import gzip
import struct
import tarfile
import zipfile
import zlib

import numpy as np
import pytest

import feedline as fl
from support import encode, finish, npy, picture, python, write_folder, write_tar, write_zip

READ = """
    import resource
    resource.setrlimit(resource.RLIMIT_DATA, (768 << 20,) * 2)
    try:
        list(fl.Loader(fl.Dataset(sys.argv[1], [eval(sys.argv[2])]), 1, threads=1))
    except fl.Error as error:
        print(error)
"""
ZEROS = gzip.compress(bytes(1 << 24))


def png(side):
    file = bytearray(encode(picture(4, 4), "PNG"))
    file[16:24] = struct.pack(">II", side, side)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    return bytes(file)


def header(name, size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


def claiming(folder, size):
    content = bytearray(
        write_zip(folder / "a.zip", [("a.bin", bytes(999))], zipfile.ZIP_DEFLATED).read_bytes()
    )
    struct.pack_into("<I", content, content.index(b"PK\1\2") + 24, size)
    return stored("a.zip", content)(folder)


def stored(name, content):
    return lambda folder: write_folder(folder, [(name, content)]) / name


def member(name, content):
    return lambda folder: write_tar(folder / "a.tar", [(name, content)])


HUGE_NPY = npy(np.zeros(1)).replace(b"(1,), }" + b" " * 12, b"(1000000000000,), }")
CASES = {
    "png": (member("a.png", png(60000)), "fl.Image()", "FEEDLINE_MAX_PIXELS"),
    "gif": (
        member("a.gif", b"GIF89a" + b"\xff" * 4 + encode(picture(4, 4), "GIF")[10:]),
        "fl.Image()",
        "FEEDLINE_MAX_PIXELS",
    ),
    "padding": (member("a.png", png(4)), "fl.Image(None, [fl.transforms.Pad(10**6)])", "FEEDLINE_MAX_PIXELS"),
    "npy": (member("a.npy", HUGE_NPY), "fl.Array()", "1000000000000"),
    "length": (member("a.npy", npy(np.zeros(1))), "fl.Array(length=2**31)", "memory"),
    "gzipped member": (member("a.txt.gz", ZEROS * 100), "fl.Text('txt.gz')", "FEEDLINE_MAX_INFLATED_BYTES"),
    "tar member": (stored("a.tar", header("a.bin", 1 << 50) + bytes(1024)), "fl.Key()", "a.tar"),
    "tar name": (
        stored("a.tar", header("x", 1 << 32, tarfile.GNUTYPE_LONGNAME) + b"n" * (2 << 20)),
        "fl.Key()",
        "FEEDLINE_MAX_HEADER_BYTES",
    ),
    "zip member": (
        lambda folder: claiming(folder, 0xFFFFFF00),
        "fl.Bytes('bin')",
        "FEEDLINE_MAX_INFLATED_BYTES",
    ),
    "idx": (
        stored("a-idx3-ubyte", b"\0\0\x08\x03" + b"\x7f\xff\xff\xff" * 3),
        "fl.Key()",
        "FEEDLINE_MAX_INFLATED_BYTES",
    ),
    "list": (stored("a.txt.gz", ZEROS * 100), "fl.Key()", "FEEDLINE_MAX_INFLATED_BYTES"),
    "braces": (lambda folder: f"{folder}/{{0..99999}}{{0..99999}}.tar", "fl.Key()", "FEEDLINE_MAX_SHARDS"),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("limit", [None, 100 << 20])
def test_refused_under_a_memory_cap(tmp_path, case, limit):
    """Where the default limit is above the cap, running out of memory is an error too, and no abort."""
    make, field, message = CASES[case]
    environment = {"OPENBLAS_NUM_THREADS": "1", "FEEDLINE_MAX_INFLATED_BYTES": str(limit or "")}
    out = finish(python(READ, make(tmp_path), field, env=environment))[0]
    assert message in out or (limit is None and "out of memory" in out)


GROWTH = """
    import psutil, resource
    allowed = psutil.Process().memory_info().vms + (int(sys.argv[3]) << 20)
    resource.setrlimit(resource.RLIMIT_AS, (allowed, allowed))
    try:
        fl.Dataset(sys.argv[1], [eval(sys.argv[2])])[0]
    except fl.Error as error:
        print(error)
"""
#: With one arena, the threads that open a source reserve no address space of their own.
TIGHT = {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}


def repeated(text, times, head=b""):
    """A few kilobytes of gzip that hold `times` mebibytes of `text`."""
    return gzip.compress(head) + gzip.compress(text * ((1 << 20) // len(text))) * times


def zipped(name, content):
    return lambda folder: write_zip(
        folder / "a.zip", [("a.jpg", b""), (name, content())], zipfile.ZIP_DEFLATED
    )


def long_names(folder):
    def one(at):
        return gzip.compress(header(f"{at}{'n' * 900_000}.txt", 0), 1)

    return stored("a.tar.gz", b"".join(map(one, range(40))))(folder)


TOO_LARGE = {
    "rows": (stored("a.csv.gz", repeated(b"a.jpg," + b"x" * 120 + b"\n", 60)), "fl.Key()"),
    "one row": (stored("a.csv.gz", repeated(b",", 24, b"a.jpg,1")), "fl.Key()"),
    "an open quote": (stored("a.csv.gz", repeated(b'\n",,,,,,"', 16, b'a.jpg,"1')), "fl.Key()"),
    "JSON lines": (stored("a.jsonl.gz", repeated(b"0,", 16, b'{"path": [')), "fl.Key()"),
    "a list in GBK": (stored("a.csv.gz", repeated("a.jpg,猫\n".encode("gbk"), 32)), "fl.Key()"),
    "a list in a zip": (zipped("labels.csv", lambda: b"a.jpg,1\n" * (5 << 20)), "fl.Key()"),
    "a zip's member": (zipped("a.bin", lambda: bytes(60 << 20)), "fl.Bytes('bin')"),
    "a JSON member": (member("a.json.gz", repeated(b"0,", 8, b"[")), "fl.Json('json.gz')"),
    "a text member": (member("a.txt.gz", repeated(b"\xe9", 30)), "fl.Text('txt.gz', 'latin-1')"),
    "IDX": (stored("a-idx3-ubyte.gz", repeated(b"\0", 200, b"\0\0\x08\x01\x0c\x80\0\0")), "fl.Key()"),
    "CIFAR": (stored("data_batch_1.bin", repeated(b"\0", 200)), "fl.Key()"),
    "a tar's names": (long_names, "fl.Key()"),
}


@pytest.mark.parametrize("case", TOO_LARGE)
def test_what_is_within_the_limits_but_does_not_fit_in_memory_is_an_error(tmp_path, case):
    make, field = TOO_LARGE[case]
    assert "out of memory" in finish(python(GROWTH, make(tmp_path), field, 90, env=TIGHT))[0]


@pytest.mark.parametrize(("name", "row"), [("a.csv.gz", b"a.jpg,1\n"), ("a.jsonl.gz", b'{"path":"a.jpg"}\n')])
@pytest.mark.parametrize("limit", [1000, 200_000])
def test_rows_are_counted_before_memory_is_taken_for_them(tmp_path, name, row, limit):
    source = stored(name, repeated(row, 500 if limit == 1000 else 16))(tmp_path)
    environment = TIGHT | {"FEEDLINE_MAX_FILES": str(limit)}
    assert "FEEDLINE_MAX_FILES" in finish(python(GROWTH, source, "fl.Key()", 90, env=environment))[0]


@pytest.fixture(scope="module")
def huge(tmp_path_factory):
    """In "flat", 60,000 long names. In "tree", 500 classes that are links to one folder of 900."""
    root = write_folder(tmp_path_factory.mktemp("huge"), [("seed", b"")])
    for name, count in [("flat", 60_000), ("class", 900), ("tree", 0)]:
        (root / name).mkdir()
        for at in range(count):
            (root / name / f"{at:0240}.jpg").hardlink_to(root / "seed")
    for at in range(500):
        (root / "tree" / str(at)).symlink_to(root / "class")
    return root


@pytest.mark.parametrize(
    ("name", "room"), [("flat", 12), ("flat", 90), ("tree", 90), ("tree", 160), ("tree/*/*.jpg", 90)]
)
@pytest.mark.slow
def test_a_listing_that_does_not_fit_in_memory_is_an_error(huge, name, room):
    assert "memory" in finish(python(GROWTH, huge / name, "fl.Key()", room, env=TIGHT))[0]


@pytest.mark.parametrize("name", ["flat", "tree/*/*.jpg"])
def test_a_listing_stops_at_the_limit(huge, name):
    """Its names alone would take more memory than there is."""
    environment = TIGHT | {"FEEDLINE_MAX_FILES": "500"}
    assert "FEEDLINE_MAX_FILES" in finish(python(GROWTH, huge / name, "fl.Key()", 12, env=environment))[0]


def test_the_count_of_files_is_limited(tmp_path, monkeypatch):
    files = [(f"a/{at}.jpg", b"") for at in range(5)]
    monkeypatch.setenv("FEEDLINE_MAX_FILES", "4")
    listed = write_folder(tmp_path / "in", [*files, ("a.txt", "\n".join(name for name, _ in files).encode())])
    for source in (
        listed / "a.txt",
        listed,
        listed / "a",
        listed / "a/*.jpg",
        write_zip(tmp_path / "a.zip", files),
    ):
        with pytest.raises(fl.Error, match="FEEDLINE_MAX_FILES"):
            fl.Dataset(source)
