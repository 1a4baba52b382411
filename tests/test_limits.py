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


def test_the_count_of_files_is_limited(tmp_path, monkeypatch):
    files = [(f"a/{at}.jpg", b"") for at in range(5)]
    monkeypatch.setenv("FEEDLINE_MAX_FILES", "4")
    listed = write_folder(tmp_path / "in", [*files, ("a.txt", "\n".join(name for name, _ in files).encode())])
    for source in (listed / "a.txt", listed, write_zip(tmp_path / "a.zip", files)):
        with pytest.raises(fl.Error, match="FEEDLINE_MAX_FILES"):
            fl.Dataset(source)
