"""The driver plans and commits, and executors run the tasks."""

import dataclasses
import functools
import json
import os
import uuid
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from pyspark.sql import SparkSession

import amoro
from amoro._arguments import Path, Size
from amoro._table import Address, Table
from amoro.errors import UnsupportedError
from amoro.spark import _executor

#: A Spark job returns its results only when all its tasks have ended. So a plan runs as several
#: jobs, each with this many tasks for each core, and the next fills the cores that one leaves.
TASKS_PER_CORE = 4
JOBS_AT_ONCE = 2
LEAST_CORES = 16


def distribute(
    spark: SparkSession,
    table: Table | Path,
    *,
    commit_every: Size | None = "10GiB",
    memory: Size | None = None,
) -> Table:
    """The same table, whose actions run their tasks on the executors of `spark`.

    Args:
        spark: A classic session. Every executor needs this version of amoro.
        table: An open table, or what `amoro.open` takes. An executor opens it by its name, with
            its own copy of the amoro.toml: no secret is sent.
        commit_every: A compaction commits each time this much input is done, so that a lost
            driver loses little. With None it is committed whole or not at all.
        memory: The budget of each running task, outside the executor's heap. The default is 1 GiB.
    """
    if not hasattr(spark, "sparkContext"):
        raise TypeError("expected a classic SparkSession; Spark Connect cannot run tasks")
    opened = table if isinstance(table, Table) else amoro.open(table)
    address = opened._address
    # An executor has another working folder.
    if "://" not in address.name and os.path.exists(address.name):
        address = dataclasses.replace(address, name=os.path.abspath(address.name))
    dispatch = functools.partial(_dispatch, spark.sparkContext, address, memory)
    return Table(opened._native, address, opened._progress, dispatch, commit_every)


def _dispatch(
    context: Any, address: Address, memory: Size | None, tasks: list[str]
) -> Generator[tuple[int, str], None, None]:
    if _may_double_rows(context, tasks):
        why = "a speculative attempt at a clustering could double rows; set spark.speculation=false"
        yield from enumerate([_executor.failure("unsupported", why)] * len(tasks))
        return
    check, group = _executor.version_check(), f"amoro-{uuid.uuid4()}"
    # Plain values, which a worker can unpickle before its version is checked.
    fields, inherited = (
        dataclasses.astuple(address),
        context.getLocalProperty("spark.scheduler.pool"),
    )

    def execute(task: str) -> str:
        if problem := check():
            return json.dumps({"error": ["unsupported", problem, False]})
        from amoro._table import Address
        from amoro.spark._executor import execute

        return execute(Address(*fields), memory, task)

    def run_job(indexes: range) -> list[tuple[int, str]]:
        context.setJobGroup(group, f"amoro: {address.name}", interruptOnCancel=True)
        context.setLocalProperty("spark.scheduler.pool", inherited)
        try:
            some = context.parallelize([tasks[index] for index in indexes], len(indexes))
            # Of a task that ran twice, Spark returns one attempt. The other's files are orphans.
            answers = some.map(execute).collect()
        except Exception as error:
            lines = (line for line in str(error).splitlines() if not line.startswith("\tat "))
            cause = " ".join(lines)[:1500]
            answers = [_executor.failure("storage", f"Spark gave up: {cause}")] * len(indexes)
        return list(zip(indexes, answers, strict=True))

    size, everything = TASKS_PER_CORE * _cores(context), range(len(tasks))
    pool = ThreadPoolExecutor(JOBS_AT_ONCE)
    jobs = [pool.submit(run_job, everything[first : first + size]) for first in everything[::size]]
    try:
        for job in as_completed(jobs):
            yield from job.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        if not all(job.done() for job in jobs):
            context.cancelJobGroup(group)


def _may_double_rows(context: Any, tasks: list[str]) -> bool:
    """Readers take a clustering's files by their names, so also those of a late second attempt."""
    speculates = context.getConf().get("spark.speculation", "").strip().lower() == "true"
    return speculates and any(json.loads(task)["summary"]["work"] == "cluster" for task in tasks)


def _cores(context: Any) -> int:
    """Also those of the executors that were asked for, and have not come yet."""

    def setting(key: str) -> int:
        return int(context.getConf().get(f"spark.{key}", "0"))

    executors = max(setting("executor.instances"), setting("dynamicAllocation.maxExecutors"))
    asked = max(setting("cores.max"), executors * max(setting("executor.cores"), 1))
    return int(max(context.defaultParallelism, asked, LEAST_CORES))


def register(spark: SparkSession) -> None:
    """Makes `spark.read.format("amoro")`, its writers and its streams work. It needs Spark 4.1."""
    if tuple(int(part) for part in spark.version.split(".")[:2]) < (4, 1):
        raise UnsupportedError(f"the data source needs Spark 4.1 or later, not {spark.version}")
    from amoro.spark._source import AmoroSource

    spark.conf.set("spark.sql.python.filterPushdown.enabled", "true")
    spark.dataSource.register(AmoroSource)
