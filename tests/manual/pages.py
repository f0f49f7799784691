"""The manual's pages and their fenced blocks."""

import re
from dataclasses import dataclass

from harness import ROOT

PAGES = [
    "README.md",
    "CONTRIBUTING.md",
    *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")),
]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str
    paragraph_before: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def source(page):
    return (ROOT / page).read_text()


def prose(page):
    return FENCED.sub("", source(page))


def blocks(page):
    text = source(page)
    for found in FENCED.finditer(text):
        before = text[: found.start()]
        yield Block(page, before.count("\n") + 1, *found.groups(), before.strip().split("\n\n")[-1])


BLOCKS = [block for page in PAGES for block in blocks(page)]
