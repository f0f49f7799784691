"""Tries each cargo feature alone: `check` its crates, or `lint` its code."""

import subprocess
import sys
import tomllib
from pathlib import Path

from harness import ROOT

GROUPS = {"default", "catalogs", "stores"}
# For each format, crates that no build without it may hold.
FORMATS = {
    "iceberg": {"amoro-iceberg-integration", "iceberg"},
    "paimon": {"amoro-paimon-integration"},
    "hudi": {"amoro-hudi-integration"},
    "mixed": {"amoro-mixed-format"},
}
BROKERS = {"kafka", "pulsar"}


def manifest(folder: str) -> dict[str, list[str]]:
    features = tomllib.loads((ROOT / folder / "Cargo.toml").read_text())["features"]
    return dict(features)


def cargo(command: str, features: list[str], *more: str, root: Path = ROOT) -> str:
    chosen = ["-p", "amoro-cli", "--no-default-features", "--features", ",".join(features)]
    line = ["cargo", command, "--locked" if root == ROOT else "--offline", *chosen, *more]
    return subprocess.run(line, cwd=root, check=True, stdout=subprocess.PIPE, text=True).stdout


def crates(features: list[str]) -> set[str]:
    """As `name version`."""
    tree = cargo("tree", features, "--edges=normal", "--prefix=none")
    return {" ".join(line.split()[:2]) for line in tree.splitlines()}


def builds() -> list[list[str]]:
    """A catalog's or a broker's feature does nothing without a format, so it comes with one."""
    catalogs, first = manifest(".")["catalogs"], next(iter(FORMATS))
    features = [name for name in manifest("amoro-cli") if name not in GROUPS]
    needs = dict.fromkeys(catalogs, [first]) | dict.fromkeys(BROKERS, ["mixed"])
    return [[], *([*needs.get(name, []), name] for name in features)]


def check() -> None:
    everything = [name for name in manifest("amoro-cli") if name not in {*FORMATS, "default"}]
    for features in [everything, *([name, *everything] for name in FORMATS)]:
        held = {crate.split()[0] for crate in crates(features)}
        for name, own in FORMATS.items():
            is_wanted = name in features or (name == "iceberg" and "mixed" in features)
            expected = own if is_wanted else set()
            if own & held != expected:
                sys.exit(f"with {features}, the build holds {own & held} of {name}'s {own}")


def lint() -> None:
    for features in builds():
        print("features:", features, file=sys.stderr)
        cargo("clippy", features, "--quiet", "--", "-D", "warnings")


if __name__ == "__main__":
    {"check": check, "lint": lint}[sys.argv[1]]()
