"""What each cargo feature adds to the command, as of the last commit."""

import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from benches.measure import MIB
from harness import ROOT
from harness.features import builds, cargo, crates

TARGET = ROOT / "target"


def pin_dependencies(root: Path) -> None:
    """Gives each outside crate the features of the default build, so that it is compiled once.

    The linker still leaves out all that a build does not use.
    """
    tree = cargo(
        "tree", ["default"], "--edges=normal,no-proc-macro", "--prefix=none", "--format={p}|{f}"
    )
    lines = {line.removesuffix(" (*)") for line in tree.splitlines() if "(/" not in line}
    cli = root / "amoro-cli" / "Cargo.toml"
    own = tomllib.loads(cli.read_text())
    direct = own["dependencies"] | own["dev-dependencies"]
    with cli.open("a") as file:
        # As pyo3 has it in the workspace's build. Any other `syn` rebuilds nearly every crate.
        file.write('[build-dependencies.syn]\nversion = "2"\nfeatures = ["visit-mut"]\n')
        for number, line in enumerate(sorted(lines)):
            package, features = line.split("|")
            name, version = package.split()
            if name not in direct:
                file.write(
                    f'[dependencies.pinned{number}]\npackage = "{name}"\n'
                    f'version = "={version[1:].partition("+")[0]}"\ndefault-features = false\n'
                    f"features = {[one for one in features.split(',') if one]}\n"
                )


def compare() -> str:
    lines = ["### (i) What each feature costs", "", "| Features | Crates | MiB |", "|---|--:|--:|"]
    with tempfile.TemporaryDirectory() as folder:
        clone, stripped = Path(folder, "clone"), Path(folder, "stripped")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        pin_dependencies(clone)
        for features in [*builds(), ["default"]]:
            cargo("build", features, "--release", "--quiet", f"--target-dir={TARGET}", root=clone)
            subprocess.run(["strip", "-o", stripped, TARGET / "release" / "amoro"], check=True)
            names = ", ".join(f"`{name}`" for name in features) or "none"
            size = stripped.stat().st_size / MIB
            lines.append(f"| {names} | {len(crates(features))} | {size:.1f} |")
            print(lines[-1], file=sys.stderr)
    return "\n".join(lines)
