"""Starts the engines that tests and benchmarks compare amoro with. All of it stays on loopback."""

import os
import socket
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(os.environ.get("AMORO_TOOLS", ROOT / "target" / "tools"))

# Cloud clients would otherwise look for a metadata service.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="testtest",
    AWS_REGION="us-east-1",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    GCE_METADATA_HOST="127.0.0.1:9",
    GCE_METADATA_ROOT="127.0.0.1:9",
    GCE_METADATA_IP="127.0.0.1:9",
    IDENTITY_ENDPOINT="http://127.0.0.1:9",
    SPARK_LOCAL_IP="127.0.0.1",
)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
