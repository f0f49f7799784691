"""Compacts a table on a new cluster, and prints the seconds and tasks. It needs Spark 4's venv."""

import os
import sys
import tempfile
import time
from pathlib import Path


def main(config: str, memory: str, table: str) -> None:
    sys.path.insert(0, os.environ["AMORO_PACKAGE"])
    import amoro
    from amoro.spark import distribute
    from harness.cluster import cluster
    from harness.service import eventually

    with (
        tempfile.TemporaryDirectory() as folder,
        cluster(Path(folder)) as running,
        running.session() as spark,
    ):
        eventually(lambda: spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3)
        start = time.perf_counter()
        report = distribute(spark, amoro.Amoro(config).open(table), memory=memory).optimize()
        print(time.perf_counter() - start, len(report.tasks))


if __name__ == "__main__":
    main(*sys.argv[1:])
