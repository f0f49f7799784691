"""Object stores and catalogs. Each function runs one in `folder` and yields its address."""

import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import boto3

from harness import TOOLS, free_port

STORES = TOOLS / "stores" / "bin"


@contextmanager
def running(
    command: Sequence[object],
    folder: Path,
    is_ready: Callable[[], bool],
    seconds: float,
    **variables: str,
) -> Iterator[int]:
    """Yields the process id once the server is ready. Its output goes to `log` in `folder`."""
    folder.mkdir(exist_ok=True)
    log = folder / "log"
    with log.open("w") as output:
        server = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            stdout=output,
            stderr=output,
            env=os.environ | variables,
        )
    try:
        deadline = time.monotonic() + seconds
        while not is_ready():
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.2)
        yield server.pid
    finally:
        server.kill()
        server.wait()


@contextmanager
def serving(command: Sequence[object], port: int, folder: Path, **variables: str) -> Iterator[None]:
    with running(command, folder, lambda: is_listening(port), 120, **variables):
        yield


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def aws(service: str, url: str) -> Any:
    return boto3.client(service, endpoint_url=url)


def keys(url: str, folder: str) -> set[str]:
    """The files below an `s3://` folder."""
    bucket, _, prefix = folder.removeprefix("s3://").partition("/")
    pages = (
        aws("s3", url)
        .get_paginator("list_objects_v2")
        .paginate(Bucket=bucket, Prefix=prefix and f"{prefix}/")
    )
    return {f"s3://{bucket}/{file['Key']}" for page in pages for file in page.get("Contents", [])}


def upload(url: str, source: Path, folder: str) -> None:
    bucket, _, prefix = folder.removeprefix("s3://").partition("/")
    s3 = aws("s3", url)
    for path in filter(Path.is_file, source.rglob("*")):
        s3.upload_file(str(path), bucket, f"{prefix}/{path.relative_to(source)}")


def download(url: str, folder: str, target: Path) -> None:
    """Replaces `target` with a copy, for the Java peers, which have no S3 client set up."""
    shutil.rmtree(target, ignore_errors=True)
    s3 = aws("s3", url)
    for key in keys(url, folder):
        path = target / key.removeprefix(f"{folder}/")
        path.parent.mkdir(parents=True, exist_ok=True)
        s3.download_file(*key.removeprefix("s3://").split("/", 1), str(path))


@contextmanager
def moto(folder: Path) -> Iterator[str]:
    """Stands in for Glue and S3 Tables, and has the bucket `lake`."""
    port = free_port()
    with serving(["moto_server", "-H", "127.0.0.1", "-p", port], port, folder):
        url = f"http://127.0.0.1:{port}"
        aws("s3", url).create_bucket(Bucket="lake")
        yield url


@contextmanager
def minio(folder: Path) -> Iterator[str]:
    """Has the bucket `lake`. It takes unsigned requests, and refuses wrongly signed ones."""
    port = free_port()
    quiet = {f"MINIO_{name}": "off" for name in ("UPDATE", "BROWSER", "CALLHOME_ENABLE")}
    command = [STORES / "minio", "server", "--address", f"127.0.0.1:{port}", "data"]
    with serving(
        command, port, folder, MINIO_ROOT_USER="test", MINIO_ROOT_PASSWORD="testtest", **quiet
    ):
        url = f"http://127.0.0.1:{port}"
        aws("s3", url).create_bucket(Bucket="lake")
        everyone = {
            "Effect": "Allow",
            "Principal": "*",
            "Action": "s3:*",
            "Resource": "arn:aws:s3:::lake*",
        }
        policy = json.dumps({"Version": "2012-10-17", "Statement": [everyone]})
        aws("s3", url).put_bucket_policy(Bucket="lake", Policy=policy)
        yield url


@contextmanager
def seaweedfs(folder: Path) -> Iterator[tuple[str, str]]:
    """Yields its REST catalog, which has the prefix `lake`, and its S3 endpoint."""
    services = ["master.port", "volume.port", "filer.port", "s3.port"]
    ports = {name: free_port() for service in services for name in (service, f"{service}.grpc")}
    rest = free_port()
    command = [
        *[STORES / "weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"],
        *["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100"],
        *[f"-{name}={port}" for name, port in {**ports, "s3.port.iceberg": rest}.items()],
    ]
    with serving(command, rest, folder):
        s3 = f"http://127.0.0.1:{ports['s3.port']}"
        aws("s3tables", s3).create_table_bucket(name="lake")
        yield f"http://127.0.0.1:{rest}", s3
