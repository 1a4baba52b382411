"""Files, datasets and checkpoints on stores that differ from S3, each played by the proxy."""

import dataclasses
import gzip
import os
import ssl
import uuid
from urllib.parse import urlsplit

import numpy as np
import pytest
import trustme
from azure.storage import blob

import feedline as fl
import s3_vendors
from feedline.fs import ObsFileSystem, S3FileSystem, TosFileSystem
from s3_proxy import Proxy, Reply, proxied, refusal
from s3_server import ACCOUNT, ACCOUNT_KEY, Server
from support import command, contents, files_of, get, labels, numbered, put, write_folder, write_tar

TREE = {"a/0.txt": b"0", "a/deep/er/1.txt": b"1", "b/2.txt": b"2", "b/empty.txt": b""}
FILE_SYSTEMS = {"s3": S3FileSystem, "tos": TosFileSystem, "obs": ObsFileSystem}
#: The scheme of each kind of store, and its behaviour given a client of the real server.
VENDORS = {
    "tos hierarchical": ("tos", s3_vendors.TosHierarchical),
    "obs parallel": ("obs", s3_vendors.ObsParallel),
    "unmarked directories": ("tos", s3_vendors.Unmarked),
    "azure hierarchical": ("az", s3_vendors.AzureHierarchical),
    "r2": ("s3", lambda client: s3_vendors.R2()),
    "object lock": ("s3", lambda client: s3_vendors.object_lock),
    "google": ("gs", lambda client: s3_vendors.google_gzip),
    "directory bucket": ("s3", lambda client: s3_vendors.directory_bucket),
}
HIERARCHICAL = list(VENDORS)[:4]


@dataclasses.dataclass
class Place:
    url: str
    options: dict
    proxy: Proxy

    @property
    def fs(self):
        return FILE_SYSTEMS[urlsplit(self.url).scheme](**self.options)

    @property
    def directories(self):
        return sorted(name.partition("/")[2] for name in self.proxy.vendor.directories if "/" in name)


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """A server's context, and the file with which a client trusts it."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(path := tmp_path_factory.mktemp("tls") / "ca.pem")
    return context, str(path)


@pytest.fixture(params=VENDORS)
def place(request, minio, tls):
    """An empty folder. Object Lock is reached by HTTPS, where nothing else makes a checksum needed."""
    (scheme, vendor), server, client = VENDORS[request.param], minio, minio.client()
    if scheme == "az":
        text = request.getfixturevalue("azurite")
        server = Server(urlsplit(text.rpartition("=")[2]).port, is_minio=False)
        client = blob.ContainerClient.from_connection_string(text, "data")
    with proxied(server, tls[0] if request.param == "object lock" else None) as proxy:
        proxy.vendor, options = vendor(client), proxy.options | {"verify": tls[1], "part_size": 5 << 20}
        if scheme == "az":
            options |= {
                "endpoint_url": f"{options['endpoint_url']}/{ACCOUNT}",
                "key": ACCOUNT,
                "secret": ACCOUNT_KEY,
            }
        yield Place(f"{scheme}://data/{uuid.uuid4().hex}", options | {"retry_for": 1}, proxy)


def on(*names):
    return pytest.mark.parametrize("place", names, indirect=True)


@pytest.fixture
def tree(place, tmp_path):
    fl.copy(write_folder(tmp_path / "tree", TREE.items()), place.url, place.options)
    return tmp_path / "tree"


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_tree_is_copied_whole(place, tree, tmp_path):
    assert fl.copy(place.url, f"{place.url}-2", place.options).copied == len(TREE)
    assert fl.copy(f"{place.url}-2", tmp_path / "all", place.options).copied == len(TREE)
    fl.copy(f"{place.url}/{{a,b}}", tmp_path / "braces", place.options)
    fl.copy(f"{place.url}/a/de*/**/*.txt", tmp_path / "glob", place.options)
    assert files_in(tmp_path / "all") == TREE
    assert files_in(tmp_path / "braces") == {name[2:]: content for name, content in TREE.items()}
    assert files_in(tmp_path / "glob") == {"1.txt": b"1"}
    assert fl.copy(tree, place.url, place.options).copied == 0


def test_a_folder_is_a_dataset_and_no_file(place, tree):
    assert contents(fl.Dataset(place.url, storage_options=place.options)) == contents(fl.Dataset(tree))
    assert get(f"{place.url}/b/empty.txt", place.options) == b""
    for folder in ("a", "a/", "a/deep"):
        with pytest.raises(fl.NotFoundError):
            get(f"{place.url}/{folder}", place.options)


def test_a_large_file_goes_up_in_parts(place):
    put(f"{place.url}/a", content := os.urandom(11 << 20), place.options)
    assert get(f"{place.url}/a", place.options) == content


def test_shards_are_written_and_loaded_in_order(place):
    with fl.ShardWriter(f"{place.url}/s-%02d.tar", 1, storage_options=place.options) as writer:
        for sample in numbered(17):
            writer.write(sample)
    for source in ("", "/s-*.tar", "/s-{00..16}.tar"):
        data = fl.Dataset(
            place.url + source, {"label": fl.Int("cls"), "valid": fl.Valid()}, storage_options=place.options
        )
        assert labels(fl.Loader(data, 8)) == list(range(17))


def test_checkpoints_are_saved_pruned_and_loaded(place):
    with fl.Checkpoints(place.url, keep_last=2, storage_options=place.options) as run:
        for step in range(1, 5):
            run.save(step, {"weight": np.full(6 << 20 if step == 4 else 3, step, np.uint8)})
    run = fl.Checkpoints(place.url, storage_options=place.options)
    assert run.steps() == [3, 4]
    assert np.array_equal(run.load()["weight"], np.full(6 << 20, 4))
    if isinstance(place.proxy.vendor, s3_vendors.Hierarchical):
        assert [name[:13] for name in place.directories] == ["step-00000003", "step-00000004"]


@on(*(name for name, (scheme, _) in VENDORS.items() if scheme in FILE_SYSTEMS))
def test_fsspec_describes_finds_and_removes_folders(place, tree, tmp_path):
    fs, root = place.fs, place.url.partition("://")[2]
    assert (fs.info(f"{root}/a")["type"], fs.info(f"{root}/b/empty.txt")["type"]) == ("directory", "file")
    assert (fs.isdir(f"{root}/a"), fs.isfile(f"{root}/a"), fs.exists(f"{root}/a")) == (True, False, True)
    assert fs.find(root) == fs.glob(f"{root}/**/*.txt") == [f"{root}/{name}" for name in TREE]
    assert fs.find(f"{root}/a", prefix="de") == [f"{root}/a/deep/er/1.txt"]
    lazily = [name for batch in fs.ls_iterate(root, batch_size=2, recursive=True) for name in batch]
    assert sorted(name for name in lazily if name.endswith(".txt")) == fs.find(root)
    assert len(set(lazily)) == len(lazily)
    fs.get(root, str(tmp_path / "got"), recursive=True)
    assert files_in(tmp_path / "got") == TREE
    fs.mkdir(f"{root}/a/new")
    assert (fs.isdir(f"{root}/a/new"), fs.isfile(f"{root}/a/new"), fs.ls(f"{root}/a/new")) == (
        True,
        False,
        [],
    )
    fs.rm(f"{root}/a", recursive=True)
    assert fs.ls(root) == [f"{root}/b"]
    fs.rm(root, recursive=True)
    assert not fs.exists(root)


@on(*HIERARCHICAL[:3])
def test_a_directory_outlasts_a_file_that_fsspec_removes(place, tree):
    place.fs.rm(f"{place.url}/a/deep/er/1.txt")
    assert place.directories == ["a", "a/deep", "a/deep/er", "b"]
    with pytest.raises(fl.StorageError, match="no folder has this name"):
        put(f"{place.url}/a", b"", place.options)


@on("azure hierarchical")
def test_an_empty_directory_that_its_own_listing_omits_is_there(place, tmp_path):
    put(f"{place.url}/d/a", b"", place.options)
    fl._storage.store(place.options).remove([f"{place.url}/d/a"])
    assert fl.copy(f"{place.url}/d", tmp_path, place.options).copied == 0


def test_an_empty_blob_that_stands_for_a_folder_is_not_copied_in_its_place(azurite, tmp_path):
    """Hadoop writes these to accounts with no hierarchical namespace."""
    url, options = f"az://data/{uuid.uuid4().hex}", {"connection_string": azurite}
    for name, content in {"": b"", "/d": b"", "/d/e": b"", "/d/e/a": b"a"}.items():
        put(url + name, content, options)
    fl.copy(url, tmp_path, options)
    assert files_in(tmp_path) == {"d/e/a": b"a"}


@pytest.mark.slow
def test_r2_takes_an_upload_of_more_than_a_thousand_parts(proxy):
    def sink(request):
        body = b"<UploadId>1</UploadId><ETag>1</ETag>" if request.method == "POST" else b""
        return Reply(200, body, (("ETag", '"1"'), ("x-amz-checksum-algorithm", "CRC32")))

    r2, part = s3_vendors.R2(), bytes(5 << 20)
    proxy.vendor = lambda request, forward: r2(request, sink)
    with fl.open("s3://data/a", "wb", proxy.options | {"part_size": len(part)}) as file:
        for _ in range(1003):
            file.write(part)
    assert list(r2.uploads["1"].values()) == [len(part)] * 1003


@on("object lock")
def test_a_damaged_upload_is_sent_again_where_a_checksum_is_wanted(place):
    flips = ["flip"]
    place.proxy.rule = lambda request: flips.pop() if flips and "content-md5" in request.headers else None
    put(f"{place.url}/a", b"content", place.options)
    assert (flips, get(f"{place.url}/a", place.options)) == ([], b"content")


@on("google")
@pytest.mark.parametrize("scheme", ["gs", "s3", "http"])
def test_googles_gzipped_objects_are_read_as_they_are_stored(place, minio, tmp_path, scheme):
    shard, folder = write_tar(tmp_path / "a.tar", files_of(numbered(9))), place.url.removeprefix("gs://data/")
    stored = {"a.tar": gzip.compress(shard.read_bytes()), "b.json": gzip.compress(os.urandom(1 << 20))}
    for name, content in stored.items():
        minio.client().put_object(Bucket="data", Key=f"{folder}/{name}", Body=content, ContentEncoding="gzip")

    def url(name):
        if scheme != "http":
            return f"{scheme}://data/{folder}/{name}"
        client = Server(place.proxy.server_port, is_minio=True).client()
        return client.generate_presigned_url("get_object", {"Bucket": "data", "Key": f"{folder}/{name}"})

    assert contents(fl.Dataset(url("a.tar"), storage_options=place.options)) == contents(fl.Dataset(shard))
    with pytest.warns(fl.DataWarning, match=r"b\.json.*gzip\.open"):
        file = fl.open(url("b.json"), "rb", place.options)
    with file:
        file.seek(700_000)
        assert file.read(9) == stored["b.json"][700_000:700_009]
    with pytest.warns(fl.DataWarning, match="as they are stored"):
        fl.copy(url("b.json"), tmp_path / "b", place.options)
    assert (tmp_path / "b").read_bytes() == stored["b.json"]


def test_a_requester_pays_bucket(remote_shards, minio, proxy, prefix):
    proxy.rule = lambda request: None if request.headers.get("x-amz-request-payer") == "requester" else 403
    with pytest.raises(fl.AccessError):
        fl.Dataset(remote_shards, storage_options=proxy.options)
    assert fl.copy(remote_shards, prefix, proxy.options | {"requester_pays": True}).copied == 3
    assert len(S3FileSystem(**proxy.options, requester_pays=True).ls(prefix)) == 3
    variables = {"AWS_ENDPOINT_URL": proxy.options["endpoint_url"], "AWS_REQUEST_PAYER": "requester"}
    assert len(command("ls", prefix, env=minio.environment | variables)[0].split()) == 3

    proxy.rule = lambda request: None if request.headers.get("x-goog-user-project") == "mine" else 400
    for name in ("requester_pays", "billing_project"):
        assert len(fl.Dataset(f"gs{prefix[2:]}", storage_options=proxy.options | {name: "mine"})) == 100
    with pytest.raises(fl.ArgumentError, match="billing_project"):
        get("gs://data/a", proxy.options | {"requester_pays": True})


@pytest.mark.parametrize("status", [301, 302, 307])
def test_obs_is_followed_to_the_buckets_region(proxy, status):
    """Names that end in .localhost are this machine."""
    here, there = (f"obs.{region}.localhost:{proxy.server_port}" for region in ("cn-north-4", "cn-east-3"))
    moved = Reply(status, headers=(("Location", f"http://data.{there}/a"),))
    proxy.rule = lambda request: Reply(200) if request.headers["host"] == f"data.{there}" else moved
    put("obs://data/a", b"a", proxy.options | {"endpoint_url": f"http://{here}", "region": "cn-north-4"})
    regions = [request.headers["authorization"].split("/")[2] for request in proxy.requests]
    assert regions == ["cn-north-4", "cn-east-3"]


@pytest.mark.parametrize("scheme", ["s3", "obs", "tos", "gs", "http"])
def test_keys_never_follow_a_redirect_to_another_server(s3, proxy, scheme):
    with proxied(s3) as other:
        other.rule = lambda request: refusal(403, "AccessDenied")
        location = f"http://data.obs.cn-east-3.localhost:{other.server_port}/a"
        proxy.rule = lambda request: Reply(307, headers=(("Location", location),))
        url = (
            f"http://me:password@127.0.0.1:{proxy.server_port}/a"
            if scheme == "http"
            else f"{scheme}://data/a"
        )
        with pytest.raises(fl.StorageError):
            get(url, proxy.options | {"token": "a-token"})
        assert "authorization" in proxy.requests[0].headers
        assert ["authorization" in request.headers for request in other.requests] == [False] * (
            scheme == "http"
        )
