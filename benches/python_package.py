"""The Python package beside the command, and two Spark executors beside two threads."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benches.iceberg import Source, amoro, prepare, run_once
from benches.measure import Result, Results, in_turns, run_process
from harness import ROOT, TOOLS
from harness.lake import CATALOG, Lake

#: The first is so large that two threads work for over a minute.
SPARK_JOBS = [("(a) at 40 times the size", "a", 40), ("(c)", "c", 1)]
OPTIMIZE = """
import amoro, sys, time
start = time.perf_counter()
amoro.Amoro(sys.argv[1], memory=sys.argv[2]).open(sys.argv[3]).optimize()
print(time.perf_counter() - start)
"""


def use_release_build(lake: Lake, folder: Path) -> None:
    """Puts the package, with the module that was built beside the command, on the path."""
    shutil.copytree(ROOT / "amoro-python" / "python", folder, dirs_exist_ok=True)
    built = Path(lake.command[0]).with_name("libamoro_python.so")
    shutil.copy(built, folder / "amoro" / "_native.abi3.so")
    os.environ["AMORO_PACKAGE"] = str(folder)


def compare_python(lake: Lake, memory: int) -> Results:
    """Both are whole processes, so Python's start and its imports count."""

    def in_python(name: str, _: Source) -> Result:
        command = ["env", f"PYTHONPATH={folder}", sys.executable, "-c", OPTIMIZE]
        arguments = [str(lake.config), str(memory), f"{CATALOG}.db.{name}"]
        result, call = run_process([*command, *arguments])
        result.note = f"{result.seconds - float(call):.2f} s of it to start, import and exit"
        return result

    with tempfile.TemporaryDirectory() as folder:
        use_release_build(lake, Path(folder))
        source, runners = prepare(lake, "a", 1), {"amoro": amoro(lake, memory), "Python": in_python}
        return in_turns(
            {tool: partial(run_once, run, lake, source) for tool, run in runners.items()}
        )


def compare_spark(lake: Lake, memory: int) -> dict[str, Results]:
    """A long job shows the rate, and the short one Spark's own cost.

    The cluster's time leaves out its start, but not that of its Python workers.
    """

    def on_spark(name: str, _: Source) -> Result:
        command = [str(TOOLS / "spark4" / "bin" / "python"), "-m", "benches.on_cluster"]
        arguments = [str(lake.config), str(memory // 2), f"{CATALOG}.db.{name}"]
        printed = subprocess.check_output([*command, *arguments], cwd=ROOT, text=True)
        seconds, tasks = printed.split()[-2:]
        return Result(float(seconds), 0, note=f"{tasks} tasks")

    def compare(source: Source) -> Results:
        return {
            "amoro": run_once(amoro(lake, memory, "--threads=2"), lake, source, check=False),
            "two executors of one core": run_once(on_spark, lake, source, check=True),
        }

    with tempfile.TemporaryDirectory() as folder:
        use_release_build(lake, Path(folder))
        return {
            f"(z) On Spark, {title}": compare(prepare(lake, key, scale))
            for title, key, scale in SPARK_JOBS
        }
