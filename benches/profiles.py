"""Where a compaction's processor time goes, by `perf`."""

import copy
import re
import subprocess
import tempfile
from collections import Counter

from benches import hudi, paimon
from benches.iceberg import amoro, prepare, run_once
from benches.tables import CASES
from harness.lake import Lake

# A sample counts for the first that matches its line of the report.
PARTS = {
    "zstd": r"\[\.\] (ZSTD|HUF|FSE|HIST)_",
    "The kernel": r"\[k\] ",
    "The C library": r"libc\.so",
    "Our code and its crates": "",
}


def shares(recording: str) -> list[float]:
    command = ["perf", "report", "-i", recording, "--stdio", "--quiet", "-F", "sample,dso,sym"]
    samples: Counter[str] = Counter()
    for line in filter(str.strip, subprocess.check_output(command, text=True).splitlines()):
        part = next(part for part, pattern in PARTS.items() if re.search(pattern, line))
        samples[part] += int(line.split()[0])
    return [samples[part] / samples.total() for part in PARTS]


def compare(lake: Lake, memory: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        recording, recorded = f"{folder}/perf.data", copy.copy(lake)
        perf = ["perf", "record", "--quiet", "-N", "-e", "cpu-clock", "-o", recording, "--"]
        recorded.command = [*perf, *lake.command]
        found = {}
        for key in CASES:
            run_once(amoro(recorded, memory), lake, prepare(lake, key, 1), check=True)
            found[key] = shares(recording)
        paimon.compare(lake.folder, [], memory, 1, under=perf)
        found["k"] = shares(recording)
        hudi.measure("amoro", lake.folder, memory, 1, prepare(lake, "b", 1).checksum, under=perf)
        found["h"] = shares(recording)
    lines = ["### (r) Percent of the processor's time", ""]
    lines += [
        f"| | {' | '.join(f'({key})' for key in found)} |",
        "|---" + "|--:" * len(found) + "|",
    ]
    for part, row in zip(PARTS, zip(*found.values(), strict=True), strict=True):
        lines.append(f"| {part} | {' | '.join(f'{share * 100:.0f}' for share in row)} |")
    return "\n".join(lines)
