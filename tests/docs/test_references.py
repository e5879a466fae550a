"""What a page names exists: commands, options, pages and headings."""

import posixpath
import re
import subprocess
import sys

import click
import pytest

from docs import invocations, pages

each_page = pytest.mark.parametrize("name", pages.NAMES)


@each_page
def test_the_command_line_takes_each_command(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, refused = pages.read(name), []
    commands = invocations.root.list_commands(invocations.context(invocations.root))
    # Prose often leaves the program's name out: `op new --kind basic`.
    short = re.compile(rf"^(?=({'|'.join(commands)}) (.* )?--)")
    spans = [short.sub("tfsmith ", span) for span in pages.spans(text)]
    unrun = [block for block in pages.blocks(text) if {"not run", "slow"} & set(block.markers)]
    for parse, found in (
        (invocations.parse, map(invocations.of, unrun)),
        (invocations.parse_mention, map(invocations.find, spans)),
    ):
        for arguments in (each for several in found for each in several):
            try:
                parse(arguments)
            except click.UsageError as error:
                refused.append(f"tfsmith {' '.join(arguments)}: {error.format_message()}")
    assert refused == []


@each_page
def test_a_table_of_options_lists_real_ones(name):
    tables = re.findall(r"^\| (?:Option|Flags) \|.*\n((?:\|.*\n)+)", pages.read(name), re.M)
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()]
    listed = {option for cell in cells for option in re.findall(r"(?<=`)--?\w[\w-]*", cell)}
    assert listed - invocations.every_option() == set()


@each_page
def test_links_lead_to_a_file_and_a_heading(name):
    page = pages.ROOT / name
    for link in pages.links(pages.read(name)):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or anchor in pages.anchors(pages.read(target)), link


@each_page
def test_the_files_of_the_project_that_a_page_names_exist(name):
    ours = re.compile(r"(src/tfsmith|tests/\w+/|scripts|benchmarks|docs|\.ci|\.github)[\w/.*-]*")
    named = [span for span in pages.spans(pages.read(name)) if "/" in span and ours.fullmatch(span)]
    assert [path for path in named if not any(pages.ROOT.glob(path))] == []


def test_the_index_links_to_every_page():
    links = pages.links(pages.read("docs/README.md"))
    linked = {posixpath.normpath(f"docs/{link.partition('#')[0]}") for link in links}
    assert set(pages.NAMES) - linked == {"README.md", "docs/README.md"}


def test_the_troubleshooting_page_is_current():
    page = subprocess.check_output([sys.executable, pages.ROOT / "scripts/troubleshooting.py"])
    assert (pages.ROOT / "docs/diagnose/causes.md").read_bytes() == page, "generate it again"
