"""Builds the command with each cargo feature alone: `check` for CI, or `measure` for the manual."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

from harness import ROOT

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
GROUPS = {"default", "catalogs", "stores"}
# For each format, crates that no build without it may hold.
FORMATS = {"iceberg": {"amoro-iceberg-integration", "iceberg"}, "paimon": {"amoro-paimon-integration"}}


def manifest(folder: str) -> dict[str, list[str]]:
    features = tomllib.loads((ROOT / folder / "Cargo.toml").read_text())["features"]
    return dict(features)


def cargo(command: str, features: list[str], *more: str) -> str:
    chosen = ["-p", "amoro-cli", "--no-default-features", "--features", ",".join(features)]
    line = ["cargo", command, "--locked", *chosen, *more]
    return subprocess.run(line, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def crates(features: list[str]) -> set[str]:
    """As `name version`."""
    tree = cargo("tree", features, "--edges=normal", "--prefix=none")
    return {" ".join(line.split()[:2]) for line in tree.splitlines()}


def builds() -> list[list[str]]:
    """A catalog's feature does nothing without a format, so it comes with the first."""
    catalogs, first = manifest(".")["catalogs"], next(iter(FORMATS))
    features = [name for name in manifest("amoro-cli") if name not in GROUPS]
    return [[], *([first, name] if name in catalogs else [name] for name in features)]


def check() -> None:
    everything = [name for name in manifest("amoro-cli") if name not in {*FORMATS, "default"}]
    for features in [everything, *([name, *everything] for name in FORMATS)]:
        held = {crate.split()[0] for crate in crates(features)}
        for name, own in FORMATS.items():
            expected = own if name in features else set()
            if own & held != expected:
                sys.exit(f"with {features}, the build holds {own & held} of {name}'s {own}")
    for features in builds():
        print("features:", features, file=sys.stderr)
        cargo("clippy", features, "--quiet", "--", "-D", "warnings")


def measure() -> None:
    print("| Features | Crates | MiB |\n|---|--:|--:|")
    for features in [["default"], *builds()]:
        cargo("build", features, "--release", "--quiet")
        stripped = TARGET / "release" / "amoro-stripped"
        subprocess.run(["strip", "-o", stripped, TARGET / "release" / "amoro"], check=True)
        names = ", ".join(f"`{name}`" for name in features) or "none"
        size = stripped.stat().st_size / (1 << 20)
        print(f"| {names} | {len(crates(features))} | {size:.1f} |", flush=True)


if __name__ == "__main__":
    {"check": check, "measure": measure}[sys.argv[1]]()
