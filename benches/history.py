"""Planning, expiry and an orphan dry run on 100,000 files and 1,000 snapshots that Java wrote."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from collections.abc import Callable
from pathlib import Path

from benches.measure import THREADS, Result, Results, best_of_runs, run_process, run_statement
from harness.jvm import java_command, spark
from harness.lake import CATALOG, Lake

FILES, ORPHANS, FREED = 100_000, 1_000, 1_000
PLAN, EXPIRE, SWEEP = "(m) Planning", "(m) Expiring 999 snapshots", "(m) An orphan dry run"

# Takes a fresh table's name. Returns how many files it planned or found, if it tells.
Runner = Callable[[str], tuple[Result, int | None]]


def files_in(folder: Path) -> set[str]:
    return {
        f"{parent}/{name}"[len(str(folder)) :]
        for parent, _, names in os.walk(folder)
        for name in names
    }


def write_history(folder: Path, files: int, commits: int, with_files: bool) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    arguments = map(str, [folder, files, commits, with_files])
    subprocess.run([*java_command(), "History", *arguments], check=True, capture_output=True)


def compare_sizes(lake: Lake) -> Results:
    def measure(files: int) -> Result | str:
        folder = lake.folder / f"listed-{files}"
        if not (folder / "metadata" / "v52.metadata.json").exists():
            write_history(folder, files, commits=50, with_files=False)

        def run(_: bool) -> Result:
            result, output = run_process([*lake.command, "optimize", "--dry-run", str(folder)])
            if sum(task["data_files"] for task in json.loads(output)["tasks"]) != files:
                raise RuntimeError("WRONG FILES")
            return result

        return best_of_runs("amoro", run)

    return {"amoro": measure(FILES), "amoro, on ten times the files": measure(10 * FILES)}


def build(folder: Path, backup: Path) -> None:
    write_history(folder, FILES, commits=999, with_files=True)
    # As with `write.metadata.delete-after-commit.enabled`, so that the planted orphans are all.
    for version in range(1, 901):
        (folder / "metadata" / f"v{version}.metadata.json").unlink()
    for orphan in range(ORPHANS):
        (folder / "data" / f"c1={orphan % 100}" / f"orphan-{orphan}.parquet").touch()
    for file in files_in(folder):
        os.utime(f"{folder}{file}", (1e9, 1e9))
    shutil.copytree(folder, backup, copy_function=os.link)


def compare(lake: Lake, peers: list[str]) -> dict[str, Results]:
    folder, backup = lake.folder / "history", lake.folder / "history-backup"
    if not backup.exists():
        build(folder, backup)
    all_files = files_in(backup)

    def measure(tool: str, runner: Runner, found: int | None, freed: int = 0) -> Result | str:
        def run(_: bool) -> Result:
            name = f"db.t{uuid.uuid4().hex}"
            lake.catalog.register_table(name, f"file:{folder}/metadata/v1001.metadata.json")
            try:
                result, count = runner(name)
            finally:
                lake.catalog.drop_table(name)
                left = files_in(folder)
                for file in left - all_files:
                    os.unlink(f"{folder}{file}")
                for file in all_files - left:
                    os.link(f"{backup}{file}", f"{folder}{file}")
            if (count, sum(file.endswith(".parquet") for file in all_files - left)) != (
                found,
                freed,
            ):
                raise RuntimeError("WRONG FILES")
            return result

        return best_of_runs(tool, run)

    def amoro(*arguments: str) -> Runner:
        def run(name: str) -> tuple[Result, int | None]:
            result, output = run_process([*lake.command, *arguments, f"{CATALOG}.{name}"])
            report = json.loads(output)
            count = report["files_deleted"] + sum(task["data_files"] for task in report["tasks"])
            return result, count if "--dry-run" in arguments else None

        return run

    def pyiceberg(name: str) -> tuple[Result, int | None]:
        job = json.dumps({"table": name, "uri": lake.uri, "warehouse": lake.warehouse})
        process, output = run_process(
            [sys.executable, "-m", "benches.python_peer", "pyiceberg-plan", job]
        )
        count, seconds = output.split()
        return Result(float(seconds), process.peak_bytes), int(count)

    results: dict[str, Results] = {
        PLAN: {"amoro": measure("amoro", amoro("optimize", "--dry-run"), FILES)},
        EXPIRE: {
            "amoro": measure("amoro", amoro("expire-snapshots", "--older-than=0s"), None, FREED)
        },
        SWEEP: {"amoro": measure("amoro", amoro("remove-orphans", "--dry-run"), ORPHANS)},
    }
    if "pyiceberg" in peers:
        results[PLAN]["pyiceberg"] = measure("pyiceberg", pyiceberg, FILES)
    if "spark" in peers:
        with spark(lake, THREADS) as engine:

            def expire(name: str) -> tuple[Result, int | None]:
                call = f"CALL {CATALOG}.system.expire_snapshots('{name}', TIMESTAMP '2100-01-01')"
                return run_statement(engine, call)[0], None

            def sweep(name: str) -> tuple[Result, int | None]:
                call = (
                    f"CALL {CATALOG}.system.remove_orphan_files(table => '{name}', dry_run => true)"
                )
                result, orphans = run_statement(engine, call)
                return result, len(orphans)

            results[SWEEP]["spark"] = measure("spark", sweep, ORPHANS)
            results[EXPIRE]["spark"] = measure("spark", expire, None, FREED)
    return results
