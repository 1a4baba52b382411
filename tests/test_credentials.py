"""Endpoints and credentials, and that secrets stay secret."""

import json
import os
import pickle
import ssl
import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer

import boto3
import pytest
import tos
import trustme

import feedline as fl
from s3_proxy import proxied, refusal
from s3_server import KEY, SECRET, free_port
from support import command, finish, get, labels, numbers, put, python, training_fields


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
    # A folder is first asked for its manifest.
    assert len(proxy.requests) <= (2 if name else 4)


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


@pytest.mark.parametrize(
    "provider",
    [
        lambda: (KEY, SECRET),
        lambda: {"key": KEY, "secret": SECRET, "token": None},
        tos.StaticCredentialsProvider(KEY, SECRET),
        boto3.Session(KEY, SECRET),
    ],
)
def test_providers_work_as_they_are(remote_shards, s3, provider):
    options = {"endpoint_url": s3.options["endpoint_url"], "credentials_provider": provider}
    assert len(fl.Dataset(remote_shards, storage_options=options)) == 100


def test_a_provider_goes_along_in_a_pickle(remote_shards, s3, monkeypatch):
    monkeypatch.setenv("TOS_ACCESS_KEY", KEY)
    monkeypatch.setenv("TOS_SECRET_KEY", SECRET)
    options = {
        "endpoint_url": s3.options["endpoint_url"],
        "credentials_provider": tos.EnvCredentialsProvider(),
    }
    assert pickle.loads(pickle.dumps(fl.Dataset(remote_shards, storage_options=options)))[7]["cls"] == b"7"


def temporary_keys(minio):
    found = minio.client("sts").assume_role(RoleArn="arn:xxx:xxx:xxx:xxxx", RoleSessionName="test")[
        "Credentials"
    ]
    return found["AccessKeyId"], found["SecretAccessKey"], found["SessionToken"]


@pytest.mark.parametrize("source", ["provider", "profile"])
@pytest.mark.slow
def test_temporary_keys_may_rotate_within_an_epoch(bulky, minio, proxy, tmp_path, monkeypatch, source):
    issued, turn = [], threading.Lock()

    def rotate():
        issued.append(temporary_keys(minio))
        settings = zip(
            ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"], issued[-1], strict=True
        )
        put(tmp_path / "keys", "\n".join(["[default]", *map(" = ".join, settings)]).encode())

    def only_the_newest(request):
        with turn:
            if len(proxy.requests) > 100 * len(issued) and len(issued) < 4:
                rotate()
        return (
            None if request.headers["x-amz-security-token"] == issued[-1][2] else refusal(400, "ExpiredToken")
        )

    rotate()
    proxy.rule, options = only_the_newest, {"endpoint_url": proxy.options["endpoint_url"]}
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    options |= {"credentials_provider": lambda: issued[-1]} if source == "provider" else {}
    data = fl.Dataset(bulky, (fl.Bytes("bin"),), storage_options=options)
    assert sorted(numbers(fl.Loader(data, 8, shuffle=True, block_size=2))) == list(range(1000))
    assert len({request.headers["x-amz-security-token"] for request in proxy.requests}) >= 3


def test_a_provider_that_fails_keeps_its_traceback_but_not_its_words(remote_shards, s3):
    def provider():
        raise KeyError(SECRET)

    with pytest.raises(fl.AccessError, match="credentials_provider failed with KeyError") as caught:
        fl.Dataset(
            remote_shards,
            storage_options={"endpoint_url": s3.options["endpoint_url"], "credentials_provider": provider},
        )
    assert SECRET not in str(caught.value)
    assert "in provider" in "".join(traceback.format_exception(caught.value))


def test_python_may_exit_while_a_provider_is_being_asked(s3):
    code = """
        import threading, time
        asked = threading.Event()
        def provider():
            asked.set()
            time.sleep(0.5)
            return "a", "b"
        options = {"endpoint_url": sys.argv[1], "credentials_provider": provider}
        def read():
            try:
                fl.open("s3://data/none", "rb", options)
            except fl.Error:
                pass
        threading.Thread(target=read, daemon=True).start()
        asked.wait()
    """
    assert finish(python(code, s3.options["endpoint_url"])) == ("", "")


def test_secrets_reach_no_error_repr_state_or_file(remote_shards, minio, proxy, cache):
    key, secret, token = temporary_keys(minio)
    endpoint = proxy.options["endpoint_url"].replace("//", "//user:hunter2hunter2@")
    options = {"endpoint_url": endpoint, "key": key, "secret": secret, "token": token}
    data = fl.Dataset(remote_shards, storage_options=options, cache=True)
    loader = fl.Loader(data, 50)
    seen = [
        repr(list(loader)),
        repr(data),
        repr(data.shards),
        repr(loader.state_dict()),
        repr(loader.stats()),
    ]
    proxy.rule = lambda request: refusal(400, "InvalidToken", f"{token} and {secret} are wrong")
    for url, wrong in [
        (f"{remote_shards}/part-00.tar", {}),
        (f"s3://{key}:{secret}@data/a", {}),
        (remote_shards, {"secret": secret.encode()}),
        (remote_shards, {"anon": secret}),
        (remote_shards, {"endpoint_url": f"ftp://me:{token}@"}),
        (remote_shards, {"proxy": f"http://me:{token}@"}),
    ]:
        with pytest.raises(fl.Error) as caught:
            get(url, options | wrong)
        seen.append("".join(traceback.format_exception(caught.value)))
    seen += [path.read_bytes().decode("latin1") + str(path) for path in cache.rglob("*") if path.is_file()]
    assert [text for text in seen if any(one in text for one in (secret, token, "hunter2"))] == []


def test_the_command_line_takes_an_endpoint_and_profiles(remote_shards, s3, prefix, tmp_path):
    keys = f"aws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
    endpoint = s3.options["endpoint_url"]
    (tmp_path / "keys").write_text(f"[a]\n{keys}[b]\n{keys}endpoint_url = {endpoint}\n")
    # A profile that is named comes before this.
    dead = f"http://127.0.0.1:{free_port()}"
    environment = {"AWS_SHARED_CREDENTIALS_FILE": os.fspath(tmp_path / "keys"), "AWS_ENDPOINT_URL": dead}
    flags = ["--profile=a", f"--endpoint-url={endpoint}", "--dest-profile=b"]
    command("cp", "-r", remote_shards, prefix, *flags, env=environment)
    assert "100 samples" in command("inspect", prefix, "--profile=b", env=environment)[0]
