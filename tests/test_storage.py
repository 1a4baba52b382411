"""Credentials, and a store that misbehaves."""

import collections
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

import feedline as fl
from s3_proxy import proxied
from s3_server import KEY, SECRET, free_port
from support import labels, rows, training_fields, write_shards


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


def test_settings_come_from_the_environment(remote_shards, s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.options["endpoint_url"])
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    assert len(fl.Dataset(remote_shards)) == 100


@pytest.mark.parametrize("trust", ["AWS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_https_needs_a_certificate_that_is_trusted(remote_shards, s3, tmp_path, monkeypatch, trust):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with proxied(s3, tls) as proxy:
        with pytest.raises(fl.StorageError, match=r"certificate.*AWS_CA_BUNDLE"):
            fl.Dataset(remote_shards, storage_options=proxy.options)
        assert not proxy.requests
        monkeypatch.setenv(trust, str(tmp_path / "ca.pem"))
        data = fl.Dataset(remote_shards, training_fields(), storage_options=proxy.options)
        assert labels(fl.Loader(data, 8)) == list(range(100))


def test_settings_come_as_s3fs_takes_them(remote_shards, s3):
    options = {
        "key": KEY,
        "secret": SECRET,
        "token": None,
        "client_kwargs": {"endpoint_url": s3.options["endpoint_url"], "region_name": "us-east-1"},
    }
    assert len(fl.Dataset(remote_shards, storage_options=options)) == 100


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_settings_come_from_a_profile(remote_shards, s3, tmp_path, monkeypatch, encoding, newline):
    files = {
        "AWS_SHARED_CREDENTIALS_FILE": f"# mine\n[lab]\nAWS_ACCESS_KEY_ID={KEY}\n"
        f"  aws_secret_access_key = {SECRET} \n",
        "AWS_CONFIG_FILE": f"[profile lab]\nendpoint_url = {s3.options['endpoint_url']}\n"
        "s3 =\n  max_queue_size = 9\n",
    }
    for variable, text in files.items():
        (tmp_path / variable).write_text(text, encoding, newline=newline)
        monkeypatch.setenv(variable, str(tmp_path / variable))
    # The endpoint is given too, so that a fault in reading the profile cannot send a request elsewhere.
    endpoint = {"endpoint_url": s3.options["endpoint_url"]}
    assert len(fl.Dataset(remote_shards, storage_options={"profile": "lab", **endpoint})) == 100
    with pytest.raises(fl.AccessError, match='no profile "other"'):
        fl.Dataset(remote_shards, storage_options={"profile": "other", **endpoint})


@pytest.mark.parametrize("wrong", [{"secret": "not-the-secret"}, {"key": "nobody"}, {"anon": True}])
@pytest.mark.parametrize("name", ["", "/part-00.tar"])
def test_wrong_keys_are_named_at_once(remote_shards, minio, proxy, wrong, name):
    with pytest.raises(fl.AccessError, match="Check the key and secret") as caught:
        fl.Dataset(remote_shards + name, storage_options=proxy.options | wrong)
    assert remote_shards + name in str(caught.value)
    assert "not-the-secret" not in str(caught.value)
    assert len(proxy.requests) <= 2


def test_a_public_bucket_needs_no_keys(shards, s3, proxy):
    client = s3.client()
    client.create_bucket(Bucket="public")
    # MinIO goes by the policy, and moto by the ACL.
    client.upload_file(str(shards / "part-01.tar"), "public", "a.tar", {"ACL": "public-read"})
    statement = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:GetObject",
        "Resource": "arn:aws:s3:::public/*",
    }
    client.put_bucket_policy(
        Bucket="public", Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    )
    options = {"endpoint_url": proxy.options["endpoint_url"], "anon": True}
    assert len(fl.Dataset("s3://public/a.tar", storage_options=options)) == 13
    assert not any("authorization" in request.headers for request in proxy.requests)


def test_the_instance_role_is_used_only_on_request(remote_shards, proxy, monkeypatch):
    asked = []

    class Metadata(BaseHTTPRequestHandler):
        def answer(self):
            asked.append(self.path)
            role = {
                "AccessKeyId": KEY,
                "SecretAccessKey": SECRET,
                "Token": "",
                "Expiration": "2999-01-01T00:00:00Z",
            }
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write((json.dumps(role) if self.path.endswith("/role") else "role").encode())

        do_GET = do_PUT = answer

    with HTTPServer(("127.0.0.1", 0), Metadata) as metadata:
        threading.Thread(target=metadata.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", f"http://127.0.0.1:{metadata.server_port}")
        options = {"endpoint_url": proxy.options["endpoint_url"]}
        with pytest.raises(fl.AccessError, match=r"no credentials.*instance_credentials"):
            fl.Dataset(remote_shards, storage_options=options)
        assert (asked, proxy.requests) == ([], [])
        assert len(fl.Dataset(remote_shards, storage_options=options | {"instance_credentials": True})) == 100
        assert asked
        metadata.shutdown()


def test_a_missing_bucket_is_named(s3):
    with pytest.raises(fl.NotFoundError, match=r"s3://absent/x/.*bucket"):
        fl.Dataset("s3://absent/x/", storage_options=s3.options)


def test_an_unreachable_endpoint_is_named():
    endpoint = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(
        fl.UnavailableError, match=rf"s3://b/a\.tar: {endpoint} could not be reached.*endpoint_url"
    ):
        fl.Dataset("s3://b/a.tar", storage_options={"endpoint_url": endpoint, "key": KEY, "secret": SECRET})


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"secrte": "x"}, "unknown field `secrte`"),
        ({"endpoint_url": "http://"}, "not a URL"),
        ({"timeout": 0}, "timeout"),
        ({"key": object()}, "'key'"),
        ({"secret": None}, "only one"),
    ],
)
def test_wrong_options_are_explained(s3, wrong, message):
    with pytest.raises(fl.Error, match=message):
        fl.Dataset("s3://data/a.tar", storage_options=s3.options | wrong)


@pytest.mark.parametrize("fault", [408, 429, 500, 503, "drop", "cut", "stall"])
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


@pytest.fixture(scope="module")
def bulky(tmp_path_factory, upload):
    samples = [{"__key__": str(n), "bin": n.to_bytes(2, "big") * 10_000} for n in range(1000)]
    return upload(write_shards(tmp_path_factory.mktemp("bulky"), samples, [500, 123, 377]))


def numbers(loader):
    blobs = [blob for (column,) in loader for blob in column]
    assert all(blob == blob[:2] * 10_000 for blob in blobs)
    return [int.from_bytes(blob[:2], "big") for blob in blobs]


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
