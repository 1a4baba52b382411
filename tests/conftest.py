import contextlib
import itertools
import os
import shutil
import socket
import subprocess
import time
import uuid

import pytest

import feedline as fl
import hub_server
import record_writers
import s3_proxy
import s3_server
from s3_server import ACCOUNT, ACCOUNT_KEY, free_port
from support import PUBLIC_DATA, files_of, numbered, patterns, write_shards, write_tar, write_zip

s3_server.isolate()


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=8, help="times to kill a job that is saving checkpoints")


@pytest.fixture(scope="session", autouse=True)
def _session_cache(tmp_path_factory):
    os.environ["FEEDLINE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    """An empty cache folder."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("FEEDLINE_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with s3_server.serve(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def minio(s3):
    if not s3.is_minio:
        pytest.skip("only MinIO checks signatures")
    return s3


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    """Its connection string."""
    from azure.storage import blob

    if not shutil.which("azurite-blob"):
        pytest.skip("Azurite is not on PATH: scripts/dev.py installs it, if npm is there")
    port, environment = free_port(), os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{ACCOUNT_KEY}"}
    flags = f"--blobHost 127.0.0.1 --blobPort {port} --inMemoryPersistence --disableTelemetry"
    flags += " --silent --skipApiVersionCheck"
    folder = tmp_path_factory.mktemp("azurite")
    with subprocess.Popen(["azurite-blob", *flags.split()], env=environment, cwd=folder) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            text = f"AccountName={ACCOUNT};AccountKey={ACCOUNT_KEY};BlobEndpoint=http://127.0.0.1:{port}/{ACCOUNT}"
            blob.BlobServiceClient.from_connection_string(text).create_container("data")
            yield text
        finally:
            process.kill()


@pytest.fixture
def hub(monkeypatch, tmp_path_factory):
    """An empty stand-in for the Hugging Face Hub, to which hf:// leads with no token."""
    for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hf")))
    # A later stand-in may get this one's port.
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path_factory.mktemp("cache")))
    with hub_server.serve() as running:
        monkeypatch.setenv("HF_ENDPOINT", running.endpoint)
        yield running


@pytest.fixture
def proxy(s3):
    with s3_proxy.proxied(s3) as running:
        yield running


@pytest.fixture(scope="session")
def upload(s3):
    return lambda folder: s3.upload(folder, uuid.uuid4().hex)


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    """A folder of three uneven shards: 100 samples with keys from 00000, a JPEG, and the number as cls."""
    return write_shards(tmp_path_factory.mktemp("shards"), numbered(100), [50, 13, 37])


@pytest.fixture(scope="session")
def remote_shards(shards, upload):
    return upload(shards)


@pytest.fixture(scope="session")
def public_data():
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public test data is absent: set FEEDLINE_TEST_DATA")
    return PUBLIC_DATA


@pytest.fixture
def dataset(tmp_path):
    """Makes a dataset of one image field, HWC unless it is told otherwise, from encoded files."""
    count = itertools.count()

    def make(files, transforms=(), **options):
        path = write_tar(
            tmp_path / f"{next(count)}.tar", [(f"{at}.jpg", file) for at, file in enumerate(files)]
        )
        return fl.Dataset(path, (fl.Image("jpg", transforms, **{"layout": "HWC"} | options),))

    return make


@pytest.fixture(scope="session")
def bulky(tmp_path_factory, upload):
    """20 MB in a bucket. Each sample's member `bin` is its number, over and over."""
    samples = [{"__key__": str(n), "bin": n.to_bytes(2, "big") * 10_000} for n in range(1000)]
    return upload(write_shards(tmp_path_factory.mktemp("bulky"), samples, [500, 123, 377]))


@pytest.fixture
def prefix(s3):
    """The URL of a folder that nothing else uses."""
    return f"s3://data/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def clouds(s3):
    """The variables that lead s3://, tos:// and obs:// to the server."""
    endpoint, key, secret = s3.environment.values()
    tos = {"TOS_ENDPOINT": endpoint, "TOS_ACCESS_KEY": key, "TOS_SECRET_KEY": secret}
    obs = {"OBS_ENDPOINT": endpoint, "OBS_ACCESS_KEY_ID": key, "OBS_SECRET_ACCESS_KEY": secret}
    return s3.environment | tos | obs


@pytest.fixture(scope="session")
def bands(tmp_path_factory, upload):
    """The URL of a zip in OBS with 150 `patterns` and their dataset.txt."""
    folder = tmp_path_factory.mktemp("bands")
    write_zip(folder / "images.zip", patterns(150))
    return upload(folder).replace("s3://", "obs://") + "/images.zip"


@pytest.fixture(scope="session")
def docs_bucket(s3, tmp_path_factory):
    """What the manual's examples read."""
    client, folder = s3.client(), tmp_path_factory.mktemp("bucket")
    client.create_bucket(Bucket="bucket")
    for number in range(10):
        samples = [sample | {"cls": b"%d" % number} for sample in numbered(20, 20 * number)]
        shard = write_tar(folder / f"train-{number:04d}.tar", files_of(samples))
        client.upload_file(str(shard), "bucket", shard.name)
    pairs = [(sample["jpg"], at % 4) for at, sample in enumerate(numbered(16))]
    records = {f"mds/{name}": content for name, content in record_writers.mds(pairs)}
    records["mindrecord/a.mindrecord"] = record_writers.mindrecord(pairs)
    records["tfrecord/a.tfrecord"] = record_writers.tfrecord(pairs)
    for name, content in records.items():
        client.put_object(Bucket="bucket", Key=f"records/{name}", Body=content)
