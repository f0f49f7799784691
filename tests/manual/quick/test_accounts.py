"""Every block is accounted for, and those that another suite runs are really there."""

import json
import re
import shlex
import tomllib

import pytest
from accounts import LISTED, Account, account_of, blocks_of, is_in
from pages import BLOCKS, PAGES, prose, source

from harness import ROOT

CI = [f".ci/{script.name}" for script in (ROOT / ".ci").iterdir()]
SCRIPTS = [*CI, "test", "harness/setup.sh", "tests/manual/checkout"]


def commands(script):
    """The words of each line, without quotes and comments."""
    lines = re.sub(r"(^|\s)#.*", "", script.replace("\\\n", " ")).splitlines()
    return [re.sub("[\"']", "", line).split() for line in lines if line.strip()]


def holds(line, command):
    """A script may add words, and leave out `--release`, with which it would take hours."""
    rest = iter(line)
    return all(word in rest for word in command if word not in ("--release", "URL"))


def test_every_block_is_accounted_for():
    assert [str(block) for block in BLOCKS if not account_of(block)] == []
    assert [page for page in PAGES if re.search("```|~~~", prose(page))] == []
    assert [one for one in LISTED if not any(is_in(block, *one) for block in BLOCKS)] == []


@pytest.mark.parametrize("block", blocks_of(Account.SCRIPT), ids=str)
def test_a_script_holds_each_command(block):
    lines = [line for script in SCRIPTS for line in commands(source(script))]
    # `.ci/publish` has a function for it.
    lines += [["cargo", *line] for line in lines if line[0] == "install"]
    for command in commands(block.text):
        is_held = shlex.join(command) in CI or any(holds(line, command) for line in lines)
        assert is_held, f"no script runs `{shlex.join(command)}`"


@pytest.mark.parametrize("block", blocks_of(Account.RUST), ids=str)
def test_the_rust_test_holds_the_same_code(block):
    code = block.text.replace('"/lake', '"./lake')
    assert "".join(code.split()) in "".join(source("tests/manual/main.rs").split())


def test_the_plugin_script_takes_all_of_the_guide():
    languages = [block.language for block in blocks_of(Account.GUIDE)]
    assert languages == ["toml", *["rust"] * 5, "sh"]
    for taken in ("toml 1 ", "rust 4 ", "rust 5 5 ", "sh 1 "):
        assert f"\nblocks {taken}" in source(".ci/plugins")


def test_the_publishing_script_takes_the_dependencies():
    (block,) = blocks_of(Account.EMBEDDED)
    assert 'git = "URL"' in block.text and "readme toml |" in source(".ci/publish")


@pytest.mark.parametrize("block", blocks_of(Account.CLOUD), ids=str)
def test_an_example_for_a_cloud_says_so(block):
    assert "needs a cloud account" in " ".join(block.paragraph_before.split())
    assert block.language != "toml" or tomllib.loads(block.text)


def test_what_is_only_shown_is_no_command():
    for block in blocks_of(Account.SHOWN):
        assert not re.search(r"^(\$ )?(amoro|cargo|curl|pip) ", block.text, re.MULTILINE), block
        assert block.language != "json" or json.loads(block.text), block
