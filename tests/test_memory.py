"""What a loader holds, and what becomes of a failed allocation."""

import struct
import sys
import zlib

import pytest
from PIL import Image

import feedline as fl
from support import encode, finish, python, write_shards, write_tar

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

MEASURES = """
import resource

def mib(name):
    return int(open("/proc/self/status").read().split(name + ":")[1].split()[0]) >> 10

def cap(more):
    resource.setrlimit(resource.RLIMIT_AS, ((mib("VmSize") + more) << 20,) * 2)
"""


def run(code, *arguments, env=None):
    child = python(MEASURES.replace("\n", "\n        ") + code, *arguments, env=env)
    return finish(child)[0].splitlines()


@pytest.mark.slow
def test_the_memory_limit_counts_what_is_on_its_way(tmp_path, upload, s3):
    samples = [{"__key__": str(n), "bin": bytes([n]) * (16 << 20)} for n in range(20)]
    code = """
        loader = fl.Loader(fl.Dataset(sys.argv[1], (fl.Bytes("bin"),)), 1, threads=2, memory_limit=8 << 20)
        before = mib("VmRSS")
        print([blob[0] for ((blob,),) in loader if blob.count(blob[0]) == 16 << 20])
        print(mib("VmHWM") - before)
    """
    seen, growth = run(code, upload(write_shards(tmp_path, samples)), env=s3.environment)
    assert seen == str(list(range(20)))
    # The limit, and a sample or two in each of the decoder, the queue and the loop. All the data is 320.
    assert int(growth) < 150


def png(side, depth, colour, data):
    def chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    header = struct.pack(">IIBBBBB", side, side, depth, colour, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")


def claiming(kind, **options):
    """A small picture whose header says 16,000 squared."""
    file = bytearray(encode(Image.new("RGB", (16, 16), "red"), kind, **options))
    if kind == "BMP":
        file[18:26] = struct.pack("<II", 16000, 16000)
    elif kind == "JPEG":
        at = file.index(b"\xff\xc2" if options else b"\xff\xc0") + 5
        file[at : at + 4] = struct.pack(">HH", 16000, 16000)
    return bytes(file).replace(b"16 16", b"16000 16000")


@pytest.mark.parametrize("capped", [False, True])
def test_a_file_that_only_claims_to_be_huge_is_an_error_and_costs_little(tmp_path, capped):
    files = [
        png(16384, 16, 6, zlib.compress(bytes(5000))[:-9]),
        png(16384, 8, 0, zlib.compress(bytes(1 << 20), 0)[:-9]),
        *map(claiming, ["BMP", "PPM", "JPEG"]),
        claiming("JPEG", progressive=True),
    ]
    code = """
        before = mib("VmRSS")
        if sys.argv[2] == "True":
            cap(300)
        for mode in ("RGB", "P"):
            data = fl.Dataset(sys.argv[1], (fl.Image("png", mode=mode),))
            for at in range(len(data)):
                try:
                    data[at]
                except fl.DataError:
                    print("refused")
        print(mib("VmHWM") - before)
    """
    shard = write_tar(tmp_path / "a.tar", [(f"{at}.png", file) for at, file in enumerate(files)])
    *outcomes, growth = run(code, shard, capped)
    assert outcomes == ["refused"] * 2 * len(files)
    assert int(growth) < 100


@pytest.mark.parametrize(
    "field",
    [
        'fl.Image("png")',
        'fl.Image("png", mode="F")',
        'fl.Image("jpg")',
        'fl.Image("bmp", [fl.transforms.Resize(12000)])',
        'fl.Image("bmp", [fl.transforms.Pad(6000)])',
        'fl.Array("txt", length=1 << 28)',
        'fl.Bytes("bin")',
    ],
)
def test_a_failed_allocation_is_an_error(huge, field):
    code = f"""
        data = fl.Dataset(sys.argv[1], ({field},))
        cap(250)
        for read in (lambda: data[0], lambda: list(fl.Loader(data, 1, threads=1))):
            try:
                read()
            except (fl.Error, MemoryError) as error:
                print("memory" in repr(error).lower())
    """
    assert run(code, huge, env={"MALLOC_ARENA_MAX": "1"}) == ["True", "True"]


def test_a_batch_of_too_many_rows_is_an_error():
    code = """
        loader = fl.Loader(fl.Dataset.from_arrays({"x": [1]}), 1 << 24, last_batch="pad", threads=1)
        cap(250)
        try:
            list(loader)
        except fl.ArgumentError as error:
            print(error)
    """
    assert "Lower batch_size" in run(code)[0]


@pytest.fixture(scope="module")
def huge(tmp_path_factory):
    black = Image.new("L", (10_000, 10_000))
    sample = {
        "__key__": "0",
        "png": encode(black, "PNG", compress_level=1),
        "jpg": encode(black, progressive=True),
        "bmp": encode(Image.new("RGB", (8, 8)), "BMP"),
        "txt": b"1",
        "bin": bytes(150 << 20),
    }
    folder = write_shards(tmp_path_factory.mktemp("huge"), [sample])
    fl.Dataset(folder)
    return folder
