"""The links, commands and flags that stand in running text and tables."""

import re
import subprocess
from functools import cache

import pytest
from pages import PAGES, prose, source
from reader import BINARY

from harness import ROOT

FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")


@cache
def help_of(*command):
    return subprocess.check_output([BINARY, *command, "--help"], text=True)


def commands_under(*command):
    listed = re.search(r"^Commands:\n(.*?)\n\n", help_of(*command), re.MULTILINE | re.DOTALL)
    return set(re.findall(r"^  (\S+)", listed[1], re.MULTILINE)) - {"help"} if listed else set()


def flags_of(*command):
    below = (flags_of(*command, one) for one in commands_under(*command))
    return set(FLAG.findall(help_of(*command))).union(*below)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
    assert page == "README.md" or f"]({page})" in source("README.md")


@pytest.mark.parametrize("page", PAGES)
def test_commands_have_the_flags_that_are_named(page):
    for span in re.findall(r"`([^`]+)`", prose(page)):
        first, *_ = span.removeprefix("amoro ").split() or [""]
        if span.startswith("amoro ") and first.islower() or first in commands_under():
            assert first in commands_under() and set(FLAG.findall(span)) <= flags_of(first), span


def test_every_command_and_flag_is_in_the_manual():
    page, manual = source("docs/commands.md"), "".join(map(source, PAGES))
    assert {one for one in commands_under() if not re.search(f"`{one}[ `]", page)} == set()
    assert flags_of() - set(FLAG.findall(manual)) <= {"--help", "--version"}
