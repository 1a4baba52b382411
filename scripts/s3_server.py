"""A real S3 server on loopback, with dummy keys, for the tests and the benchmarks."""

import base64
import contextlib
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3
import botocore.config
import botocore.exceptions

KEY, SECRET, BUCKET = "testkey", "testsecret123", "data"
#: The account that Azurite, Azure's emulator, is started with.
ACCOUNT, ACCOUNT_KEY = "tester", base64.b64encode(b"a dummy key").decode()
START_SECONDS = 60


def isolate() -> None:
    """Keeps this process and its children from the user's credentials, proxies, launcher and cloud."""
    foreign = (
        "AWS_",
        "AZURE_",
        "GOOGLE_",
        "OBS_",
        "TOS_",
        "STORAGE_EMULATOR_",
        "MSI_",
        "IDENTITY_",
        "DEFAULT_IDENTITY_",
        "S3_",
        "SLURM_",
        "OMPI_",
        "PMI_",
        "PMIX_",
        "MV2_",
        "MPI_LOCAL",
        "FEEDLINE_MAX_",
        "FEEDLINE_INSTANCE_",
        "MS_WORKER_",
        "RANK",
        "WORLD_SIZE",
        "LOCAL_",
    )
    for name in [name for name in os.environ if name.startswith(foreign)]:
        del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        GOOGLE_APPLICATION_CREDENTIALS=os.devnull,
        TPU_SKIP_MDS_QUERY="1",
        GLOO_SOCKET_IFNAME="lo" if os.uname().sysname == "Linux" else "lo0",
        NO_PROXY="127.0.0.1,localhost",
    )


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@dataclass(frozen=True)
class Server:
    port: int
    is_minio: bool
    #: The id of its process, if `serve` started it.
    pid: int | None = None

    @property
    def options(self) -> dict[str, Any]:
        return {"endpoint_url": f"http://127.0.0.1:{self.port}", "key": KEY, "secret": SECRET}

    @property
    def environment(self) -> dict[str, str]:
        """The storage options as environment variables, for the command line."""
        variables = {"endpoint_url": "ENDPOINT_URL", "key": "ACCESS_KEY_ID", "secret": "SECRET_ACCESS_KEY"}
        return {f"AWS_{variable}": self.options[name] for name, variable in variables.items()}

    def client(self, service: str = "s3") -> Any:
        return boto3.client(
            service,
            "us-east-1",
            endpoint_url=self.options["endpoint_url"],
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            config=botocore.config.Config(retries={"max_attempts": 0}),
        )

    def upload(self, folder: Path, prefix: str) -> str:
        """Copies the files under `folder` to the bucket, and returns the URL of the copy."""
        client = self.client()
        for path in folder.rglob("*"):
            if path.is_file():
                client.upload_file(str(path), BUCKET, f"{prefix}/{path.relative_to(folder)}")
        return f"s3://{BUCKET}/{prefix}"


def _start(port: int, folder: Path) -> subprocess.Popen[bytes]:
    if shutil.which("minio"):
        command = ["minio", "server", folder / "objects", "--address", f"127.0.0.1:{port}", "--quiet"]
        command += ["--certs-dir", folder / "certs"]
    elif shutil.which("moto_server"):
        command = ["moto_server", "--host", "127.0.0.1", "--port", str(port)]
    else:
        raise RuntimeError("no S3 server is on PATH. Run this through scripts/dev.py, which installs one")
    settings = {"ROOT_USER": KEY, "ROOT_PASSWORD": SECRET, "UPDATE": "off", "BROWSER": "off"}
    # With a domain set, MinIO accepts a bucket's name in the host as well as in the path.
    settings |= {"CALLHOME_ENABLE": "off", "DOMAIN": "localhost"}
    # Lets a bucket use SSE-KMS.
    settings["KMS_SECRET_KEY"] = f"dummy:{base64.b64encode(bytes(32)).decode()}"
    environment = os.environ | {f"MINIO_{name}": value for name, value in settings.items()}
    with (folder / "server.log").open("a") as log:
        return subprocess.Popen(command, env=environment, stdout=log, stderr=log)


@contextlib.contextmanager
def serve(folder: Path, port: int | None = None) -> Iterator[Server]:
    """Runs a server until the block ends. Pass the same folder and port to restart one with its objects."""
    port = port or free_port()
    with _start(port, folder) as process:
        server = Server(port, shutil.which("minio") is not None, process.pid)
        try:
            deadline, client = time.monotonic() + START_SECONDS, server.client()
            while True:
                try:
                    with contextlib.suppress(client.exceptions.BucketAlreadyOwnedByYou):
                        client.create_bucket(Bucket=BUCKET)
                    break
                except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError) as error:
                    if process.poll() is not None or time.monotonic() > deadline:
                        log = (folder / "server.log").read_text()
                        raise RuntimeError(f"the S3 server did not start: {log}") from error
                    time.sleep(0.1)
            yield server
        finally:
            process.kill()
