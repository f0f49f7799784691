"""Times runs, and prints their results side by side."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT
from harness.jvm import Engine

THREADS = len(os.sched_getaffinity(0))
MIB = 1 << 20
RUNS = 3
TURNS = 5
LONG_SECONDS = 60
JVM = ("-Xmx6g", "-XX:+UseParallelGC")


@dataclass
class Result:
    seconds: float
    peak_bytes: int
    output_bytes: int = 0
    output_files: int = 0
    # DuckDB's time to read the output.
    scan_seconds: float = 0
    note: str = ""


# For each tool its result, or why it has none.
Results = dict[str, Result | str]


def run_process(command: list[str]) -> tuple[Result, str]:
    """Times a whole process, and returns its output too."""
    with tempfile.NamedTemporaryFile("r") as report:
        # A direct child would inherit this process's peak.
        timed, start = (
            ["/usr/bin/time", "-f", "%M", "-o", report.name, *command],
            time.perf_counter(),
        )
        done = subprocess.run(timed, capture_output=True, text=True, cwd=ROOT, timeout=180)
        if done.returncode:
            raise RuntimeError(done.stderr.strip().splitlines()[-1].strip())
        return Result(time.perf_counter() - start, int(report.read()) * 1024), done.stdout


def rust_bench(name: str) -> str:
    """The program of `benches/NAME.rs`, as it was last built."""
    built = (ROOT / "target" / "release" / "deps").glob(f"{name}-{'?' * 16}")
    return str(max(built, key=lambda path: path.stat().st_mtime))


def run_python_peer(peer: str, job: dict[str, object]) -> Result:
    """The peer times its own work, without its imports."""
    command = [sys.executable, "-m", "benches.python_peer", peer, json.dumps(job)]
    process, output = run_process(command)
    return Result(float(output.split()[-1]), process.peak_bytes)


def run_statement(engine: Engine, statement: str) -> tuple[Result, list[tuple[object, ...]]]:
    """The peak is that of the JVM during this statement, with what it holds from earlier ones."""
    Path(f"/proc/{engine.pid}/clear_refs").write_text("5")
    start, rows = time.perf_counter(), engine.sql(statement)
    seconds, status = time.perf_counter() - start, Path(f"/proc/{engine.pid}/status").read_text()
    return Result(seconds, int(status.split("VmHWM:")[1].split()[0]) * 1024), rows


@contextmanager
def fresh_copy(table: Path) -> Iterator[Path]:
    """A copy beside the table, which shares its data files."""

    def link_or_copy(source: str, target: str) -> None:
        is_data = source.endswith(".parquet") or ".log." in source
        (os.link if is_data else shutil.copy)(source, target)

    copy = table.with_name("copy")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(table, copy, copy_function=link_or_copy)
    os.sync()
    try:
        yield copy
    finally:
        shutil.rmtree(copy)


def best_of_runs(tool: str, run: Callable[[bool], Result]) -> Result | str:
    """The best of three, which for a JVM is a warm one. `run` is told whether it is the first."""
    runs: list[Result] = []
    try:
        while len(runs) < RUNS and all(run.seconds < LONG_SECONDS for run in runs):
            runs.append(run(not runs))
    except Exception as error:
        if tool.startswith("amoro"):
            raise
        return f"did not run: {str(error).splitlines()[0][:110]}"
    return best_of(tool, runs)


def in_turns(tools: dict[str, Callable[[bool], Result]]) -> Results:
    """The best of five rounds. Quick tools take turns, so that a slow minute slows them all."""
    rounds = [{tool: run(not turn) for tool, run in tools.items()} for turn in range(TURNS)]
    return {tool: best_of(tool, [runs[tool] for runs in rounds]) for tool in tools}


def best_of(tool: str, runs: list[Result]) -> Result:
    best = min(runs, key=lambda run: run.seconds)
    best.peak_bytes = max(run.peak_bytes for run in runs)
    best.scan_seconds = min((run.scan_seconds for run in runs if run.scan_seconds), default=0)
    print(tool, best, file=sys.stderr)
    return best


def print_table(title: str, results: Results) -> None:
    ours = results["amoro"]
    assert isinstance(ours, Result)
    print(f"\n### {title}\n")
    print("| Tool | Seconds | Times amoro | Files | Output MiB | Peak MiB | Its scan | |")
    print("|---|--:|--:|--:|--:|--:|--:|---|")
    for tool, result in results.items():
        if isinstance(result, str):
            print(f"| {tool} | | | | | | | {result} |")
        else:
            print(
                f"| {tool} | {result.seconds:.2f} | {result.seconds / ours.seconds:.2f} "
                f"| {result.output_files} | {result.output_bytes / MIB:.0f} "
                f"| {result.peak_bytes / MIB:.0f} | {result.scan_seconds:.2f} | {result.note} |"
            )


def print_chart(cases: dict[str, Results]) -> None:
    """In Mermaid, which the manual's pages show as a picture."""
    tools = {"floor: codec": "codec", "amoro": "amoro", "duckdb": "DuckDB"}
    bars = {
        f"({key}) {label}": round(result.seconds, 2)
        for key, results in cases.items()
        for tool, label in tools.items()
        if isinstance(result := results.get(tool), Result)
    }
    print(f"\n```mermaid\nxychart-beta horizontal\n    x-axis {json.dumps([*bars])}")
    print(f'    y-axis "Seconds"\n    bar {[*bars.values()]}\n```')
