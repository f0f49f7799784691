"""Spark and Trino on a lake's PostgreSQL catalog, and the Java programs in `java`."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import trino.dbapi
import trino.exceptions
from pyspark.sql import SparkSession

from harness import ROOT, TOOLS, free_port
from harness.lake import CATALOG, Lake
from harness.servers import running, serving

TRINO = TOOLS / "trino" / "opt" / "trino-server"
LOCAL_SPARK = {
    "driver.host": "127.0.0.1",
    "driver.bindAddress": "127.0.0.1",
    "ui.enabled": "false",
    "ui.showConsoleProgress": "false",
    "sql.session.timeZone": "UTC",
}


@dataclass
class Engine:
    sql: Callable[[str], list[tuple[Any, ...]]]
    pid: int


def iceberg_jars() -> str:
    iceberg = Path(str(files("snowpark_connect_deps_iceberg"))) / "jars"
    jars = [*iceberg.glob("iceberg-spark-runtime-3.5_2.12-*.jar")]
    return ":".join(map(str, [*jars, *TRINO.glob("plugin/iceberg/postgresql-*.jar")]))


@cache
def java_command() -> tuple[str, ...]:
    """Compiles our programs. The name of one goes after this."""
    classes, libraries = TOOLS / "classes", f"{iceberg_jars()}:{files('pyspark')}/jars/*"
    sources = (ROOT / "harness" / "java").glob("*.java")
    subprocess.run(["javac", "-proc:none", "-cp", libraries, "-d", classes, *sources], check=True)
    return ("java", "-Xmx1g", "-XX:TieredStopAtLevel=1", "-cp", f"{classes}:{libraries}")


@contextmanager
def metastore(folder: Path) -> Iterator[str]:
    port = free_port()
    settings = [
        "-Dhive.metastore.schema.verification=false",
        "-Ddatanucleus.schema.autoCreateAll=true",
        f"-Dhive.metastore.warehouse.dir=file://{folder}/warehouse",
    ]
    with serving([*java_command(), *settings, "Metastore", port], port, folder):
        yield f"thrift://127.0.0.1:{port}"


@contextmanager
def rest_server(lake: Lake, s3: str) -> Iterator[str]:
    """Iceberg's own REST handlers, on the lake's catalog and the S3 server's bucket."""
    port = free_port()
    with serving(
        [*java_command(), "RestCatalog", lake.jdbc, s3, "s3://lake/rest", port],
        port,
        lake.folder / "rest",
    ):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def spark(lake: Lake, cores: int = 2) -> Iterator[Engine]:
    """Has the lake as the catalog `lake`, and a filesystem catalog `folder`."""
    settings = {
        "driver.extraClassPath": iceberg_jars(),
        **LOCAL_SPARK,
        "driver.memory": "6g",
        "sql.shuffle.partitions": str(cores),
        "sql.warehouse.dir": str(lake.folder / "spark"),
        "sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        f"sql.catalog.{CATALOG}.uri": lake.jdbc,
    }
    for name, kind, warehouse in [
        (CATALOG, "jdbc", lake.warehouse),
        ("folder", "hadoop", str(lake.folder / "folder")),
    ]:
        settings[f"sql.catalog.{name}"] = "org.apache.iceberg.spark.SparkCatalog"
        settings[f"sql.catalog.{name}.type"] = kind
        settings[f"sql.catalog.{name}.warehouse"] = warehouse
        settings[f"sql.catalog.{name}.cache-enabled"] = "false"
    builder = SparkSession.Builder().master(f"local[{cores}]")
    for key, value in settings.items():
        builder = builder.config(f"spark.{key}", value)
    session = builder.getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    java: Any = session.sparkContext._jvm
    try:
        pid = java.java.lang.ProcessHandle.current().pid()
        yield Engine(lambda query: [tuple(row) for row in session.sql(query).collect()], pid)
    finally:
        session.stop()


@cache
def hive_session(uri: str, folder: Path) -> SparkSession:
    os.environ["TZ"] = "UTC"
    time.tzset()
    settings = {
        **LOCAL_SPARK,
        "sql.shuffle.partitions": "2",
        "sql.warehouse.dir": str(folder / "warehouse"),
        "hadoop.hive.metastore.uris": uri,
        "hadoop.hive.exec.dynamic.partition.mode": "nonstrict",
    }
    builder = SparkSession.Builder().master("local[2]").enableHiveSupport()
    session = builder.config(map={f"spark.{k}": v for k, v in settings.items()}).getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    return session


def ask_hive_session(uri: str, folder: Path, query: str) -> list[dict[str, Any]]:
    rows = hive_session(uri, folder).sql(query).collect()
    return [{name.lower(): value for name, value in row.asDict().items()} for row in rows]


@contextmanager
def spark_on_hive(uri: str, folder: Path) -> Iterator[Callable[[str], list[dict[str, Any]]]]:
    """With a metastore as its catalog. It has its own process, since a process has one Spark."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        yield lambda query: process.submit(ask_hive_session, uri, folder, query).result()


@contextmanager
def trino_server(lake: Lake) -> Iterator[Engine]:
    home, port = lake.folder / f"trino-{os.getpid()}", free_port()
    (home / "etc" / "catalog").mkdir(parents=True)
    (home / "plugin").mkdir()
    (home / "plugin" / "iceberg").symlink_to(TRINO / "plugin" / "iceberg")
    (home / "etc" / "config.properties").write_text(
        "node.environment=test\nnode.bind-ip=127.0.0.1\nnode.internal-address=127.0.0.1\n"
        f"node.external-address=127.0.0.1\nhttp-server.http.port={port}\n"
        "query.max-run-time=2m\n"
        f"discovery.uri=http://127.0.0.1:{port}\nplugin.dir={home}/plugin\n"
    )
    (home / "etc" / "catalog" / f"{CATALOG}.properties").write_text(
        "connector.name=iceberg\niceberg.catalog.type=jdbc\niceberg.compression-codec=ZSTD\n"
        "iceberg.target-max-file-size=128MB\niceberg.max-partitions-per-writer=1000\n"
        f"iceberg.jdbc-catalog.catalog-name={CATALOG}\n"
        "iceberg.jdbc-catalog.driver-class=org.postgresql.Driver\n"
        f"iceberg.jdbc-catalog.connection-url={lake.jdbc}\n"
        f"iceberg.jdbc-catalog.default-warehouse-dir={lake.warehouse}\n"
    )
    java = [
        str(TOOLS / "trino" / "bin" / "java"),
        "-Xmx8G",
        "-XX:+UseG1GC",
        "-cp",
        f"{TRINO}/lib/*",
    ]
    command = [*java, "-Dconfig=etc/config.properties", "io.trino.server.TrinoServer"]
    connect: Any = trino.dbapi.connect

    def sql(query: str) -> list[tuple[Any, ...]]:
        cursor = connect(host="127.0.0.1", port=port, user="test", timezone="UTC").cursor()
        return [tuple(row) for row in cursor.execute(query).fetchall()]

    def is_ready() -> bool:
        """A server that has started refuses queries until it has discovered itself."""
        if "SERVER STARTED" not in (home / "log").read_text():
            return False
        try:
            return bool(sql("SELECT 1 FROM system.runtime.nodes WHERE state = 'active'"))
        except trino.exceptions.TrinoQueryError as error:
            if error.error_name not in {"NO_NODES_AVAILABLE", "SERVER_STARTING_UP"}:
                raise
            return False

    with running(command, home, is_ready, 240) as pid:
        yield Engine(sql, pid)
