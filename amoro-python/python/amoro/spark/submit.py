"""Compacts a table on the cluster that spark-submit is given, and prints the report as JSON."""

import argparse
import json
import signal
import sys

from pyspark.sql import SparkSession

import amoro
from amoro.errors import _kind_of
from amoro.spark import distribute

#: The service finds these lines among Spark's own.
PROGRESS_MARK, REPORT_MARK = "amoro: ", "amoro report: "


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("spark-submit $(python -m amoro.spark)", description=__doc__)
    add = parser.add_argument
    add("table", help="a table's folder or URL, or catalog.namespace.table")
    add("--mode", choices=["minor", "major", "full"])
    add("--where", metavar="EXPR", help="only files that may hold rows meeting a SQL condition")
    add("--sort", metavar="TERM", action="append", default=[], help="such as 'ts DESC'")
    add("--zorder", metavar="COLUMN", action="append", default=[])
    add("--verify", action="store_true", help="read the output back before committing")
    add("--commit-every", metavar="SIZE", default="10GiB", help="default: %(default)s")
    add("--memory", metavar="SIZE", help="for each running task; default: 1GiB")
    add("--config", metavar="FILE", help="an amoro.toml that every executor has too")
    add("--plugin", metavar="FILE", action="append", default=[])
    add("--set", metavar="KEY=VALUE", action="append", default=[], help="a property for this run")
    add("--relocate", action="store_true")
    add("--writers-stopped", action="store_true")
    add("--dry-run", action="store_true")
    add("--action", metavar="JSON", help=argparse.SUPPRESS)
    return parser.parse_args()


def compact(spark: SparkSession, given: argparse.Namespace) -> amoro.results.Report:
    told = -1

    def tell(done: int, planned: int) -> None:
        nonlocal told
        if told != (percent := 100 * done // planned):
            told = percent
            print(f"{PROGRESS_MARK}{percent}% of {planned:,} bytes", file=sys.stderr, flush=True)

    table = amoro.Amoro(given.config, plugins=given.plugin, progress=tell).open(
        given.table,
        settings={key: value for key, _, value in (one.partition("=") for one in given.set)},
        relocate=given.relocate,
        writers_stopped=given.writers_stopped,
    )
    table = distribute(spark, table, commit_every=given.commit_every, memory=given.memory)
    if given.action:
        return table._run(json.loads(given.action), given.dry_run, given.commit_every)
    order = {"sort": given.sort, "zorder": given.zorder}
    return table.optimize(
        given.mode, where=given.where, verify=given.verify, dry_run=given.dry_run, **order
    )


def main() -> int:
    given = parse()
    spark = SparkSession.builder.appName(f"amoro {given.table}").getOrCreate()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    try:
        report = compact(spark, given).to_dict()
    except amoro.AmoroError as error:
        failure = {"outcome": "failed", "kind": _kind_of(error), "message": str(error)}
        report = (
            error.report.to_dict() if error.report else {"outcome": "failed", "failures": [failure]}
        )
    except KeyboardInterrupt as stop:
        # It may have committed a part.
        if not (told := getattr(stop, "_amoro_report", None)):
            return 1
        report = json.loads(told)
    print(f"{REPORT_MARK if given.action else ''}{json.dumps(report)}", flush=True)
    spark.stop()
    return 1 if report["failures"] else 0


if __name__ == "__main__":
    sys.exit(main())
