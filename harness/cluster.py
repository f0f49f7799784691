"""A standalone Spark cluster on loopback, from the `pyspark` package: a master and two workers."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

from harness import ROOT, free_port
from harness.service import eventually

HOME = Path(pyspark.__file__).parent
SUBMIT = HOME / "bin" / "spark-submit"
SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.master.rest.enabled": "false",
    "spark.executor.memory": "512m",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.session.timeZone": "UTC",
}


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, free_port()
        self.url = f"spark://127.0.0.1:{self.port}"
        self.processes: list[subprocess.Popen[bytes]] = []
        folder.mkdir(parents=True, exist_ok=True)
        lines = (f"{key} {value}\n" for key, value in SETTINGS.items())
        (folder / "spark-defaults.conf").write_text("".join(lines))
        package = os.environ.get("AMORO_PACKAGE", str(ROOT / "amoro-python" / "python"))
        os.environ.update(
            SPARK_HOME=str(HOME),
            SPARK_CONF_DIR=str(folder),
            SPARK_DAEMON_MEMORY="256m",
            PYSPARK_PYTHON=sys.executable,
            PYTHONPATH=package,
        )

    def start(self, role: str, ready: str, *arguments: object) -> None:
        log = self.folder / f"{role}-{len(self.processes)}.log"
        main = f"org.apache.spark.deploy.{role.lower()}.{role}"
        where = ["--host", "127.0.0.1", "--webui-port", free_port()]
        with log.open("w") as output:
            command = list(map(str, [HOME / "bin" / "spark-class", main, *where, *arguments]))
            self.processes.append(
                subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
            )
        eventually(lambda: ready in log.read_text())

    def add_worker(self) -> None:
        work = ["--cores", 1, "--memory", "2g", "--work-dir", self.folder / "work"]
        self.start("Worker", "Successfully registered", *work, self.url)

    def signal_last(self, number: int) -> None:
        """With its executors and their Python workers, as when a machine is lost."""
        family = [self.processes[-1].pid]
        for parent in family:
            for children in Path(f"/proc/{parent}/task").glob("*/children"):
                with suppress(OSError):
                    family += map(int, children.read_text().split())
        for member in family:
            with suppress(ProcessLookupError):
                os.kill(member, number)

    def kill_last(self) -> None:
        self.signal_last(signal.SIGKILL)
        self.processes.pop().wait()

    @contextmanager
    def session(self, **settings: str) -> Iterator[SparkSession]:
        spark = SparkSession.builder.master(self.url).config(map=settings).getOrCreate()
        try:
            yield spark
        finally:
            spark.stop()


@contextmanager
def cluster(folder: Path) -> Iterator[Cluster]:
    running = Cluster(folder)
    try:
        running.start("Master", "ALIVE", "--port", running.port)
        running.add_worker()
        running.add_worker()
        yield running
    finally:
        while running.processes:
            running.kill_last()
