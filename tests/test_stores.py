"""Each kind of store, and the vendors' quirks. TOS, OBS and Google's S3 interface are played by MinIO."""

import base64
import contextlib
import functools
import http.server
import json
import os
import pickle
import shutil
import subprocess
import threading
import uuid
from datetime import datetime, timedelta, timezone

import pytest
from azure.storage import blob

import feedline as fl
from s3_proxy import Reply, refusal
from s3_server import ACCOUNT, ACCOUNT_KEY, KEY, SECRET
from support import (
    command,
    contents,
    get,
    labels,
    numbered,
    put,
    training_fields,
    write_folder,
    write_zip,
)

ODD_NAMES = ["a b", " lead ", "50%", "50%20", "#1", "a+b", "a&b=<c>", "what?", "猫/图 1", "[x]{1..2}*", "é"]


def as_tos(request):
    is_virtual = request.headers["host"].startswith("data.localhost")
    return None if is_virtual else refusal(403, "InvalidPathAccess")


def as_obs(request):
    """A parallel file system's bucket."""
    unknown = {"list-type", "encoding-type"} & set(request.query) or any(
        "checksum" in name for name in request.headers
    )
    return as_tos(request) or (refusal(400, "NotImplemented") if unknown else None)


@pytest.fixture(params=["s3", "tos", "obs", "s3 meaning obs", "gs", "az"])
def store(request, minio, proxy, monkeypatch):
    """The URL of an empty folder, which the vendor's own variables lead to, and another client's reader."""
    host, folder = f"http://localhost:{proxy.server_port}", uuid.uuid4().hex
    obs = {"OBS_ENDPOINT": host, "OBS_ACCESS_KEY_ID": KEY, "OBS_SECRET_ACCESS_KEY": SECRET}
    variables, proxy.rule = {
        "tos": ({"TOS_ENDPOINT": host, "TOS_ACCESS_KEY": KEY, "TOS_SECRET_KEY": SECRET}, as_tos),
        "obs": (obs, as_obs),
        "s3 meaning obs": (obs, as_obs),
        "gs": ({"STORAGE_EMULATOR_HOST": f"127.0.0.1:{minio.port}"}, None),
    }.get(request.param, (minio.environment, None))
    options = {"key": KEY, "secret": SECRET} if request.param == "gs" else None

    def theirs(name):
        if request.param == "az":
            return (
                blob.BlobClient.from_connection_string(text, "data", f"{folder}/{name}")
                .download_blob()
                .readall()
            )
        return minio.client().get_object(Bucket="data", Key=f"{folder}/{name}")["Body"].read()

    if request.param == "az":
        variables = {"AZURE_STORAGE_CONNECTION_STRING": (text := request.getfixturevalue("azurite"))}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return f"{request.param.split()[0]}://data/{folder}", options, theirs


@pytest.mark.slow
def test_files_with_odd_names_and_of_any_size(store, tmp_path):
    url, options, theirs = store
    files = {name: name.encode() for name in ODD_NAMES} | {"empty": b"", "parts": os.urandom(17 << 20)}
    for name, content in files.items():
        put(f"{url}/{name}", content, options)
        assert get(f"{url}/{name}", options) == theirs(name) == content
    assert (
        fl.copy(url, f"{url}-2", options).copied
        == fl.copy(f"{url}-2", tmp_path, options).copied
        == len(files)
    )
    assert {
        str(path.relative_to(tmp_path)): path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()
    } == files
    with pytest.raises(fl.NotFoundError, match="absent"):
        get(f"{url}/absent", options)


def test_shards_are_written_and_loaded(store):
    url, options, _ = store
    with fl.ShardWriter(f"{url}/%02d.tar", 2, storage_options=options) as writer:
        for sample in numbered(40):
            writer.write(sample)
    for source in (url, f"{url}/*.tar", f"{url}/{{00..19}}.tar"):
        data = fl.Dataset(source, training_fields(), storage_options=options)
        assert labels(fl.Loader(data, 8)) == list(range(40))


def test_an_object_that_is_replaced_is_noticed(store):
    url, options, _ = store
    put(f"{url}/a", b"old", options)
    with fl.open(f"{url}/a", "rb", options) as file:
        put(f"{url}/a", b"new", options)
        with pytest.raises(fl.StorageError, match="changed"):
            file.read()


@pytest.fixture(scope="module")
def crowded(tmp_path_factory, minio):
    names = [f"{at // 1100}/{at:04d} +.txt" for at in range(1200)]
    fl.copy(
        write_folder(tmp_path_factory.mktemp("crowded"), [(name, b"") for name in names]),
        "s3://data/crowded",
        minio.options,
    )
    for marker in ("crowded/", "crowded/0/", "crowded/0/empty/"):
        minio.client().put_object(Bucket="data", Key=marker, Body=b"")
    return [name[:-4] for name in names]


@pytest.mark.parametrize(("scheme", "rule"), [("s3", lambda request: None), ("s3", as_obs), ("obs", as_obs)])
@pytest.mark.slow
def test_listings_of_several_pages_with_folder_markers(crowded, proxy, scheme, rule):
    """Under s3://, it has to find out that the store wants the bucket in the host, and lacks V2."""
    proxy.rule, options = rule, proxy.options | {"endpoint_url": f"http://localhost:{proxy.server_port}"}
    data = fl.Dataset(f"{scheme}://data/crowded/", (fl.Key(),), storage_options=options)
    assert [key for (key,) in data] == crowded
    assert any({"marker", "continuation-token"} & set(request.query) for request in proxy.requests)
    assert scheme == "s3" or not any(map(rule, proxy.requests))


def listing(*keys, more=""):
    items = "".join(f"<Contents><Key>{key}</Key><Size>0</Size></Contents>" for key in keys)
    return Reply(
        200,
        f"<ListBucketResult><IsTruncated>{str(bool(more)).lower()}</IsTruncated>{items}</ListBucketResult>".encode(),
    )


def test_a_store_that_ignores_v2_and_keys_that_minio_would_refuse(proxy):
    pages = {None: listing("a//b", more=True), "a//b": listing("c/../d")}
    proxy.rule = lambda request: pages[request.query.get("marker")]
    environment = proxy.upstream.environment | {"AWS_ENDPOINT_URL": proxy.options["endpoint_url"]}
    assert command("ls", "s3://data", env=environment)[0].split() == ["s3://data/a//b", "s3://data/c/../d"]
    proxy.rule = lambda request: listing("a", more=True)
    assert "circle" in command("ls", "s3://data", env=environment, status=1)[1]


def test_a_bucket_in_another_region_is_followed(remote_shards, proxy):
    moved = Reply(301, headers=(("x-amz-bucket-region", "eu-west-1"),))
    proxy.rule = lambda request: None if "/eu-west-1/" in request.headers["authorization"] else moved
    assert len(fl.Dataset(remote_shards, storage_options=proxy.options)) == 100


def test_aws_keys_are_not_sent_to_another_vendor(s3, proxy, monkeypatch):
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(fl.AccessError, match="TOS_ACCESS_KEY and TOS_SECRET_KEY"):
        get("tos://data/a", {"endpoint_url": proxy.options["endpoint_url"]})
    with pytest.raises(fl.ArgumentError, match="OBS_ENDPOINT"):
        get("obs://data/a")
    assert not proxy.requests


def test_google_gets_a_bearer_token(proxy, monkeypatch, tmp_path):
    proxy.rule, endpoint = (
        lambda request: Reply(200, headers=(("ETag", '"1"'),)),
        {"endpoint_url": proxy.options["endpoint_url"]},
    )
    put("gs://data/a", b"a", endpoint | {"token": "given"})
    key = subprocess.check_output(
        ["openssl", "genpkey", "-algorithm", "RSA"], stderr=subprocess.DEVNULL, text=True
    )
    account = {
        "type": "service_account",
        "private_key": key,
        "private_key_id": "1",
        "client_email": "a@example.com",
    }
    (tmp_path / "key.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key.json"))
    put("gs://data/a", b"a", endpoint)
    given, signed = (request.headers["authorization"] for request in proxy.requests)
    assert given == "Bearer given"
    assert json.loads(base64.urlsafe_b64decode(signed.split(".")[1] + "=="))["iss"] == "a@example.com"
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS")
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(fl.AccessError, match=r"no credentials.*instance_credentials"):
        get("gs://data/a", endpoint)


def test_azure_takes_a_signature_lists_in_pages_and_refuses_a_wrong_key(azurite, monkeypatch):
    expiry = datetime.now(timezone.utc) + timedelta(hours=1)
    token = blob.generate_container_sas(ACCOUNT, "data", ACCOUNT_KEY, permission="rwl", expiry=expiry)
    endpoint = {"endpoint_url": azurite.rpartition("=")[2], "account_name": ACCOUNT}
    for name in "abc":
        put(f"az://data/signed/{name}.txt", b"a", endpoint | {"sas_token": token})
    assert len(fl.Dataset("az://data/signed", storage_options=endpoint | {"sas_token": token})) == 3
    store = fl._native.Store((json.dumps({"connection_string": azurite}), None))
    first, start = json.loads(store.page("az://data/signed/", True, None, 2))
    second, end = json.loads(store.page("az://data/signed/", True, start, 2))
    assert ([file["url"][-5] for file in first + second], end) == (["a", "b", "c"], None)
    assert command("ls", "az://", env={"AZURE_STORAGE_CONNECTION_STRING": azurite})[0] == "az://data/\n"
    with pytest.raises(fl.AccessError, match="AZURE_STORAGE_ACCOUNT_KEY"):
        get("az://data/signed/a.txt", endpoint | {"account_key": "d3Jvbmc="})
    with pytest.raises(fl.AccessError, match=r"no credentials.*instance_credentials"):
        get("az://data/signed/a.txt", endpoint)


def test_signed_web_urls_work_and_their_signatures_stay_secret(remote_shards, minio, tmp_path, upload, cache):
    def signed(url):
        return minio.client().generate_presigned_url(
            "get_object", {"Bucket": "data", "Key": url.removeprefix("s3://data/")}
        )

    urls = [signed(f"{remote_shards}/part-0{at}.tar") for at in range(3)]
    data = fl.Dataset(urls, training_fields(), cache=True)
    assert labels(fl.Loader(pickle.loads(pickle.dumps(data)), 8)) == list(range(100))
    folder = upload(write_folder(tmp_path, [("a b.jpg", b"bad"), ("empty.jpg", b"")]))
    files = fl.Dataset.from_files([signed(f"{folder}/a b.jpg"), signed(f"{folder}/empty.jpg")])
    assert [sample["jpg"] for sample in files] == [b"bad", b""]
    seen = [repr(data.shards), repr(list(files)), command("inspect", urls[0])[0]]
    for fail in (
        lambda: get(urls[0] + "x"),
        lambda: fl.Dataset(urls[0] + "{"),
        lambda: fl.Dataset(signed(f"{folder}/a b.jpg"), [fl.Image()])[0],
    ):
        with pytest.raises(fl.Error) as caught:
            fail()
        seen.append(str(caught.value))
    assert [text for text in seen if "Signature=" in text] == []


def test_a_web_server_that_ignores_ranges_is_asked_for_each_file_once(shards, tmp_path, cache):
    shutil.copytree(shards, tmp_path / "tars")
    write_zip(tmp_path / "a.zip", [("a/0.txt", b"0"), ("b/0.txt", b"1")])
    write_folder(tmp_path, [("list.txt", b"50% #1.jpg 3\n"), ("50% #1.jpg", b"x")])
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *words):
            asked.append(self.path)

        def do_GET(self):
            if self.headers["Authorization"] != "Basic " + base64.b64encode(b"me:secret").decode():
                return self.send_error(401)
            with contextlib.suppress(ConnectionError):
                return super().do_GET()

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        root = f"http://me:secret@127.0.0.1:{server.server_port}"
        data = fl.Dataset(f"{root}/tars/part-{{00..02}}.tar")
        asked.clear()
        assert contents(data) == contents(fl.Dataset(shards))
        assert len(asked) == len(set(asked))
        assert "secret" not in data[0]["__url__"]
        for name in ("a.zip", "list.txt"):
            assert contents(fl.Dataset(f"{root}/{name}")) == contents(fl.Dataset(tmp_path / name))
        with pytest.raises(fl.NotFoundError, match=r"part-03\.tar"):
            fl.Dataset(f"{root}/tars/part-{{00..03}}.tar")
        with pytest.raises(fl.ArgumentError, match="cannot be written"):
            put(f"{root}/new", b"")
        server.shutdown()
