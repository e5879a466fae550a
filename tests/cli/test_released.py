"""Nothing that was released goes missing. What is added passes."""

import inspect
from pathlib import Path

import click
import msgspec
import pytest
from command_tree import COMMANDS, options, spellings

import tfsmith
from tfsmith.problems import catalogue
from tfsmith.wheels import backend

RELEASED = msgspec.toml.decode(Path(__file__).with_name("released.toml").read_bytes())


def covers(present, released):
    """Free text covers a choice, a repeated value a single one, and `[ARG]` covers `ARG`."""
    if released.startswith("-") and "=" in released:
        flag, repeats = released.partition("=")[0], "..." * released.endswith("...")
        wider = (released, f"{released}...", f"{flag}={repeats}", f"{flag}=...")
        return present in wider
    optional = released.replace("ARG", "[ARG]") if released.startswith("ARG") else released
    return present in (released, optional, f"{released}...", f"{optional}...")


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_takes_all_that_it_took_and_demands_no_more(name):
    command, released = COMMANDS[name], RELEASED["commands"][name].split()
    present = [spelling for option in options(command) for spelling in spellings(option)]
    flags = [word for word in released if word.startswith("-")]
    assert [flag for flag in flags if not any(covers(one, flag) for one in present)] == []
    demanded = [option.opts[-1] for option in options(command) if option.required]
    assert demanded in ([], {"sdk": ["--output"]}.get(name))

    then = [word for word in released if word not in flags]
    now = [spellings(param)[0] for param in command.params if isinstance(param, click.Argument)]
    assert len(now) >= len(then)
    assert all(map(covers, now, then))
    assert all(word.startswith("[") for word in now[len(then) :])


@pytest.mark.parametrize("status", RELEASED["problems"])
def test_a_problem_keeps_its_id_and_its_exit_status(status):
    now = {id: "2" if entry.usage else "1" for id, entry in catalogue.entries().items()}
    assert [id for id in RELEASED["problems"][status].split() if now.get(id) != status] == []


def test_the_library_keeps_its_names_and_keywords():
    assert {"Diagnosis", "TfsmithError", "load", "load_inline"} <= set(tfsmith.__all__)
    assert all(getattr(tfsmith, name) for name in tfsmith.__all__)
    keywords = "includes defines flags libraries library_dirs cuda_archs debug"
    load, inline = inspect.signature(tfsmith.load), inspect.signature(tfsmith.load_inline)
    assert load.bind("a.cc").arguments == {"sources": "a.cc"}
    assert set(keywords.split()) <= set(load.parameters)
    assert inline.bind("text").arguments == {"code": "text"}
    assert inline.bind("text", cuda_code="more", debug=True).arguments["cuda_code"] == "more"
    found = tfsmith.Diagnosis("bad-usage", "summary", (), "fix")
    assert found.__struct_fields__[:4] == ("id", "summary", "evidence", "fix")
    assert tfsmith.TfsmithError(found).diagnoses == (found,)


def test_the_build_backend_keeps_its_hooks():
    assert {"build_editable", "build_sdist", "build_wheel"} <= set(backend.__all__)
    assert all(callable(getattr(backend, name)) for name in backend.__all__)


@pytest.mark.parametrize(
    ("words", "fields"),
    [
        ("cache dir", "folder"),
        ("cache list", "folder size entries"),
        ("cache prune", "removed in_use freed"),
        ("doctor", "version tfsmith release host python tensorflow jobs warnings"),
        ("explain 3", "status"),
        ("explain --list", "causes"),
        ("op new zero_out", "folder package op files"),
        ("plan 2.14.1", "release platform target tools choices steps warnings ready"),
    ],
)
def test_a_report_keeps_its_fields(cli, empty_cache, tmp_path, words, fields):
    report = cli(*words.split(), "--json", cwd=tmp_path, status=None).json
    assert {*fields.split(), "diagnoses"} <= set(report)
