"""Compares what is promised with its listings in `api/`. With `--bless`, it rewrites them.

It reads the output of `cargo doc --workspace --no-deps`, the debug command and the Python module.
"""

import dataclasses
import difflib
import html
import inspect
import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from unittest.mock import MagicMock

from harness import ROOT, json_keys

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
LISTINGS = ROOT / "api"
OTHERS_CRATES = ("arrow_array/", "arrow_schema/", "object_store/")
PYTHON_MODULES = ["amoro", "amoro.errors", "amoro.results", "amoro.spark"]
# The rest of the traits that the compiler implements come and go with its versions.
AUTO_TRAITS = re.compile(r" !?(Send|Sync) for ")
UNPROMISED = re.compile(r"^impl (Structural|ToSchema|ComposeSchema)")


def plain(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>|<a [^>]*class=\"tooltip\".*?</a>", "", markup)
    return html.unescape(re.sub(r"<[^>]*>", "", markup.replace('<div class="where">', " ")))


def one_line(code: str) -> str:
    """Without the lifetimes that `async_trait` adds."""
    code = re.sub(r",? \)", ")", " ".join(code.split()).replace("( ", "("))
    if found := re.match(r"fn (.*) -> Pin<Box<dyn Future<Output = (.*)> \+ Send \+ 'async", code):
        head = re.sub(r"<'(life|async)[^>]*>|'life\d+ ", "", found[1])
        return f"async fn {head} -> {found[2]}" + (" { ... }" if code.endswith("}") else "")
    return code


def item(page: str) -> Iterator[str]:
    page = re.split(r'<h2 id="(?:blanket-impl|implementors|foreign-impls|deref-methods)', page)[0]
    declared = re.search(r'<pre class="rust item-decl">(.*?)</pre>', page, re.S)
    code = plain(declared[1].replace("</div>", "\n")) if declared else ""
    methods = re.compile(r"^    fn .*?(?:;|\{ \.\.\. \})$", re.M | re.S)
    code = methods.sub(lambda method: "    " + one_line(method[0]), code)
    yield from (line.rstrip() for line in code.splitlines() if line.strip())
    for section in re.split(r'<h2 id="', page)[1:]:
        headers = re.findall(r'<h([34]) class="code-header">(.*?)</h[34]>', section, re.S)
        for level, markup in headers:
            line = one_line(plain(markup))
            if (
                (section.startswith("implementations") and level == "4")
                or (
                    section.startswith("trait-impl")
                    and level == "3"
                    and not UNPROMISED.search(line)
                )
                or (section.startswith("synthetic") and AUTO_TRAITS.search(line))
            ):
                yield f"    {line}"


def pages_of(crate: str) -> list[str]:
    index = (TARGET / "doc" / crate / "all.html").read_text().partition('id="main-content"')[2]
    return sorted(re.findall(r'<li><a href="([^"]+)"', index))


def rust(crate: str) -> Iterator[str]:
    # The facade exports all of the API too.
    listed = set(pages_of("amoro_api")) if crate == "amoro" else set()
    yield from ["pub use amoro_api::*;", ""] if listed else []
    for page in pages_of(crate):
        if page in listed or page.startswith(OTHERS_CRATES):
            continue
        path = re.sub(r"\w+\.(\w+)\.html", r"\1", page).replace("/", "::")
        yield f"// {crate}::{path}"
        yield from [*item((TARGET / "doc" / crate / page).read_text()), ""]


def published_crates() -> dict[str, list[str]]:
    """Each one's features."""
    paths = [ROOT / "Cargo.toml", *ROOT.glob("amoro-*/Cargo.toml")]
    return {
        manifest["package"]["name"]: sorted(manifest.get("features", []))
        for manifest in (tomllib.loads(path.read_text()) for path in paths)
        if manifest["package"].get("publish", True)
    }


def command(*words: str) -> Iterator[str]:
    text = subprocess.check_output([TARGET / "debug" / "amoro", *words, "-h"], text=True)
    own = text.partition("Options for every command")[0] if words else text
    yield from re.findall(r"^Usage: (.*)", own, re.M)
    for flag in re.findall(r"^  (?:-\w, |    )--[\w-]+(?: <\S+>)?", own, re.M):
        if "--help" not in flag:
            yield f"    {flag.strip()}"
    commands = own.partition("Commands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  (\S+)", commands, re.M):
        if name != "help":
            yield from command(*words, name)


def python() -> Iterator[str]:
    def signature(name: str, value: object) -> str:
        if not callable(value):
            return name
        given = inspect.signature(value)
        bare = [one.replace(annotation=one.empty) for one in given.parameters.values()]
        return f"{name}{inspect.Signature(bare)}"

    sys.path.insert(0, str(ROOT / "amoro-python" / "python"))
    # Listing names takes no Spark, which only `.ci/full` installs.
    sys.modules |= dict.fromkeys(["pyspark", "pyspark.sql"], MagicMock())
    for module in map(import_module, PYTHON_MODULES):
        for name, value in sorted(vars(module).items()):
            home = getattr(value, "__module__", "")
            if name.startswith("_") or not (
                home == module.__name__ or name in getattr(module, "__all__", ())
            ):
                continue
            if not inspect.isclass(value):
                yield f"{module.__name__}.{signature(name, value)}"
                continue
            yield f"class {module.__name__}.{name}({value.__bases__[0].__name__})"
            if dataclasses.is_dataclass(value):
                yield from (f"    {field.name}" for field in dataclasses.fields(value))
                continue
            for member, body in vars(value).items():
                if not member.startswith("_") or (member, name) == ("__init__", "Amoro"):
                    yield f"    {signature(member, body)}"


def header() -> list[str]:
    """With its comments, which define the messages."""
    return (ROOT / "amoro-api" / "include" / "amoro_plugin.h").read_text().splitlines()


def is_current(path: Path, lines: list[str]) -> bool:
    stored = path.read_text().splitlines() if path.exists() else []
    print(*difflib.unified_diff(stored, lines, path.name, "now", lineterm=""), sep="\n", end="")
    return stored == lines


def main() -> None:
    found = {
        name: [f"features = {features}", "", *rust(name.replace("-", "_"))]
        for name, features in published_crates().items()
    }
    found["amoro-cli"] += command()
    found |= {"amoro-python": [*python()], "amoro_plugin.h": header()}
    found["json"] = [*json_keys.listing(TARGET / "debug" / "amoro")]
    listings = {LISTINGS / f"{name}.txt": lines for name, lines in found.items()}
    if sys.argv[1:] == ["--bless"]:
        for path, lines in listings.items():
            path.write_text("".join(f"{line}\n" for line in lines))
    elif not all([is_current(path, lines) for path, lines in listings.items()]):
        sys.exit("\nThe public API has changed. If that breaks no program, run this with --bless.")


if __name__ == "__main__":
    main()
