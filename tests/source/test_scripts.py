import hashlib
import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import msgspec
import pytest

from tfsmith.source import prepare, scripts, steps
from tfsmith.source.plan import Needs
from tfsmith.source.request import BuildRequest, Patch
from tfsmith.source.routes import fetching
from tfsmith.source.running import stages
from tfsmith.source.steps import CACHE, Stage
from tfsmith.toolchain import bazel, conda

pytestmark = pytest.mark.toolchain

AWKWARD = "a b'c\"d$HOME`id`$(id)\\中文\u2019;&"
PATCH = Patch(AWKWARD, f"--- a/x\n+++ b/x\n@@ -1 +1 @@\n-TFSMITH_END\nTFSMITH_END\n+{AWKWARD}\n")
SHELLCHECK = shutil.which("shellcheck", path=Path(sys.executable).parent)


@pytest.fixture(scope="module")
def pwsh():
    return [str(conda.environment(["powershell"]) / "bin/pwsh"), "-NoProfile", "-NonInteractive"]


@pytest.fixture(autouse=True)
def powershell_environment(monkeypatch, pwsh):
    monkeypatch.setenv("DOTNET_ROOT", str(Path(pwsh[0]).parents[1] / "lib/dotnet"))
    monkeypatch.setenv("POWERSHELL_TELEMETRY_OPTOUT", "1")
    monkeypatch.setenv("POWERSHELL_UPDATECHECK", "Off")


def render(form, source, **options):
    request = BuildRequest(source, patches=(PATCH,), bazel_args=(f"--copt={AWKWARD}",), **options)
    return scripts.render(prepare.plan(request), form, AWKWARD)


def shellcheck(text):
    done = subprocess.run([SHELLCHECK, "-s", "sh", "-"], input=text.encode(), capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("1.0.1", {"platform": "ubuntu16.04", "target": "//a:b"}),
        ("1.12.0", {"platform": "centos6", "python": "2.7"}),
        ("2.14.1", {"platform": "ubuntu24.04", "origin": "debian", "target": "lite"}),
        ("2.16", {"platform": "macos", "target": "cclib"}),
        ("2.22", {"cuda": True}),
    ],
)
def test_sh_scripts_pass_shellcheck(source, options):
    shellcheck(render("sh", source, **options))


def test_a_dockerfiles_here_documents_end_where_they_should_and_pass_shellcheck():
    text = render("dockerfile", "2.9", platform="centos7", python="3.8", cuda=True)
    outside, inside, end = [], [], None
    for line in text.split("\n"):
        if end:
            end = None if line == end else end
            inside += [line] if end and line != ". /build/functions.sh" else []
        elif line and not line.startswith("#"):
            outside.append(line)
            end = line.partition("<<'")[2].partition("'")[0]
    assert outside[0] == "FROM nvidia/cuda:11.2.2-cudnn8-devel-centos7 AS build"
    assert {line.split()[0] for line in outside} == {"FROM", "RUN", "COPY"}
    shellcheck("\n".join(inside))


def test_powershell_scripts_pass_powershells_parser(pwsh):
    cases = [("1.15.5", "clib", False), ("1.12", "wheel", True), ("2.22", "//a:b", False)]
    for number, (source, target, cuda) in enumerate(cases):
        text = render("powershell", source, platform="windows", target=target, cuda=cuda)
        Path(f"{number}.ps1").write_text(text, encoding="utf-8")
    check = """Get-Item *.ps1 | ForEach-Object { $errors = $null
        [void] [Management.Automation.Language.Parser]::ParseFile($_, [ref] $null, [ref] $errors)
        "errors: $errors." }"""
    assert subprocess.check_output([*pwsh, "-Command", check], text=True) == "errors: .\n" * 3


@pytest.mark.parametrize("form", ["sh", "powershell", "tfsmith"])
def test_each_form_carries_out_the_same_steps(form, file_server, pwsh, empty_cache):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name in ("top/inc/a.h", "top/inc/a.c", "top/skipped"):
            archive.addfile(tarfile.TarInfo(name))
    file_server.files["/s.tar.gz"] = packed.getvalue()
    urls = [f"{file_server.url}/gone/s.tar.gz", f"{file_server.url}/s.tar.gz"]
    fetch = fetching.download(urls, hashlib.sha256(packed.getvalue()).hexdigest())
    source, work = f"{CACHE}/source/s", f"{CACHE}/build/b"
    product, tree = f"{work}/product", f"{work}/tree"
    echo = 'printf %s "$1|$GIVEN|${TAKEN-}" > bazel-bin/said; echo "  bazel-bin/said"'
    variables = (("GIVEN", AWKWARD),)
    making = (
        steps.Copy(source, tree, skip=("skip*",)),
        steps.Write(f"{tree}/bazel-bin/written", AWKWARD),
        steps.Run(("sh", "-c", echo, "sh", AWKWARD), tree, variables, ("TAKEN",), f"{work}/log"),
        steps.Collect(f"{work}/log", tree, product),
        steps.Gather(tree, ("inc/*.h", "skip*"), product),
        steps.Gather(tree, ("bazel-bin/w*",), product, flat=True),
    )
    platform = "windows" if form == "powershell" else "linux"
    plan = msgspec.structs.replace(
        prepare.plan(BuildRequest("2.14", platform=platform)),
        needs=Needs(),
        provisions=(Stage(AWKWARD, "", (fetch, steps.Unpack(fetch.path, source, 1)), "source/s"),),
        preparations=(),
        preflight=steps.Stage("", "", ()),
        building=(Stage("Make", "", making),),
        product=product,
    )
    output = Path(AWKWARD.replace("\\", ""))
    env = os.environ | {"TFSMITH_WORK": str(empty_cache), "TAKEN": "left"}
    if form == "tfsmith":
        stages.provide(plan.provisions[0])
        (empty_cache / "build/b").mkdir(parents=True)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TAKEN", "left")
            stages.run(plan.building[0], empty_cache / "build/b")
        output = empty_cache / "build/b/product"
    else:
        Path("script.ps1").write_text(scripts.render(plan, form, str(output)), encoding="utf-8")
        shell = ["sh"] if form == "sh" else [*pwsh, "-File"]
        subprocess.run([*shell, "script.ps1"], env=env, check=True)
    found = {str(f.relative_to(output)): f.read_text() for f in output.rglob("*") if f.is_file()}
    assert found == {"said": f"{AWKWARD}|{AWKWARD}|", "written": AWKWARD, "inc/a.h": ""}


@pytest.mark.slow
def test_a_rendered_script_builds_for_real(cli, tmp_path_factory, monkeypatch):
    """It needs micromamba, mamba or conda, as the script says."""
    label = "//tensorflow/tsl/platform:scanner_test"
    plan = ("plan", "2.14.1", "--from", "debian", "--target", label, "-o", AWKWARD)
    plan += ("--compiler", "gcc=12")
    Path("build.sh").write_text(cli(*plan, "--script", "sh").stdout, encoding="utf-8")
    work = tmp_path_factory.mktemp("work")
    monkeypatch.setenv("TFSMITH_WORK", str(work))
    try:
        subprocess.run(["sh", "build.sh"], check=True)
    finally:
        for output_base in work.glob("build/*/out"):
            bazel.stop_server(output_base)
    (built,) = work.glob("build/*/tree/bazel-bin/tensorflow/tsl/platform/scanner_test")
    assert Path(AWKWARD, "tensorflow/tsl/platform/scanner_test").read_bytes() == built.read_bytes()
    assert b"[  PASSED  ] 17 tests" in subprocess.check_output([built])
