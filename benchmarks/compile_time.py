"""The CPU seconds of a build from an empty cache, against plain Bazel's for the same result.

    python benchmarks/compile_time.py lite|clib|wheel [FOLDER] [OPTION=VALUE ...]

The plain build has the same tree and options, but the system's gcc, no precompiled header, and the
second build for the code generators. For lite and clib it runs whole. For the wheel, a sample of
its compiles stands for all of them, and its links and generators count as nothing.

The cache and the result go in FOLDER. An option is one of `run_build`, such as cpu=noavx. The wheel
takes hours. A run that is stopped resumes in the same FOLDER, and counts the seconds of every try.
"""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from build_ledger import BuildLedger
from measure import report
from runtime_builds import models, print_cpu

import tfsmith
from tfsmith import cache
from tfsmith.source import cuts
from tfsmith.source.job import BuildJob
from tfsmith.source.running import actions, stages
from tfsmith.toolchain import bazel

SAMPLE, SEED = 200, 19
TARGETS = {"lite": 0.75, "clib": 0.5, "wheel": 0.5}
PLAIN = {"compiler": shutil.which("gcc")}


def timed_build(folder, options):
    """Returns the CPU seconds of the build, and the hours that it would take on an idle machine."""
    os.environ["TFSMITH_CACHE"] = str(folder / "cache")
    ledger = BuildLedger(folder / "seconds")
    assert ledger.tries() or not cache.root().exists(), f"{cache.root()} is not empty"
    if not (folder / "result/tfsmith-manifest.json").exists():
        with ledger.counting():
            print(tfsmith.run_build("2.14.1", folder / "result", **options).verified, flush=True)
    for output_base in cache.root().glob("build/*/out"):
        bazel.stop_server(output_base)
    return ledger.cpu_seconds(), ledger.hours()


@contextmanager
def with_second_build():
    """Leaves out the cut, and the flag, that spare the code generators a build of their own."""
    named = cuts.named

    def without(*names):
        return named(*(name for name in names if name != "tools"))

    with mock.patch.object(cuts, "named", without):
        yield {"bazel_args": ["--host_copt=-O2"]}


def plain_compiles(options):
    with with_second_build() as flags:
        plan = BuildJob.of("2.14.1", options | PLAIN | flags).runnable()
    with stages.prepared(plan):
        query = f"mnemonic(CppCompile, deps({plan.targets[0]}))"
        words = ("--output=jsonproto", "--noinclude_artifacts", query)
        step = stages.resolve_placeholders(plan.bazel.command("aquery", *words))
        listed = subprocess.check_output(step.argv, cwd=step.cwd, env=actions.environment(step))
    bazel.stop_server(Path(stages.resolve_placeholders(plan.bazel.output_base)))
    commands = [action["arguments"] for action in json.loads(listed)["actions"]]
    # The query also lists the objects without -fPIC, which --force_pic leaves unused.
    return [argv for argv in commands if "-fPIC" in argv]


def compile_seconds(argv, root):
    """Runs a compile among our build's generated files, which are those of every configuration."""
    argv = [re.sub(r"bazel-out/k8-opt-exec-[\w-]+/", "bazel-out/k8-opt/", word) for word in argv]
    with tempfile.TemporaryDirectory() as folder:
        for flag in ("-o", "-MF"):
            argv[argv.index(flag) + 1] = f"{folder}/{flag}"
        child = subprocess.Popen(argv, cwd=root, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        print(f"        gcc fails on {source_of(argv)}, which counts as far as it got")
    return usage.ru_utime + usage.ru_stime


def source_of(argv):
    return argv[argv.index("-c") + 1]


def sampled(options, work):
    """Draws one compile from each run of those that took clang about as long."""
    lines = (work / "precompiled/log.tsv").read_text().splitlines()
    ours = {line.split()[2]: float(line.split()[0]) for line in lines}
    commands = sorted(plain_compiles(options), key=lambda argv: ours.get(source_of(argv), 0))
    size = len(commands) / SAMPLE
    draw = random.Random(SEED)
    sample = [commands[int((number + draw.random()) * size)] for number in range(SAMPLE)]
    root = work / "out/execroot/org_tensorflow"
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        total = sum(pool.map(lambda argv: compile_seconds(argv, root), sample))
    print(f"        {SAMPLE} of the plain build's {len(commands)} compiles took {total:.0f} s")
    return total * size


def main(target, folder, options):
    print_cpu()
    options |= {"origin": "debian", "target": target}
    if target == "clib":
        options["models"] = [models("small") / "dense"]
    expected = tfsmith.plan_build("2.14.1", **options).outlook.hours
    ours, hours = timed_build(folder / "ours", options)
    figure = f"{expected:.2f} hours, and it took {hours:.2f}, with {ours:.0f} CPU seconds"
    report(f"{target}: plan's estimate", figure, "within 30%", abs(expected / hours - 1) <= 0.3)
    if target == "wheel":
        # An earlier try may have left the plain build's folder, which has no such headers.
        (precompiled,) = cache.root().glob("build/*/precompiled")
        plain = sampled(options, precompiled.parent)
    else:
        with with_second_build() as flags:
            plain, _ = timed_build(folder / "plain", options | PLAIN | flags)
    figure = f"{ours / plain:.2f} of plain Bazel's CPU seconds ({ours:.0f}, {plain:.0f})"
    report(
        f"{target} from an empty cache", figure, TARGETS[target], ours <= plain * TARGETS[target]
    )


if __name__ == "__main__":
    given = dict(word.split("=", 1) for word in sys.argv[2:] if "=" in word)
    named = [word for word in sys.argv[2:] if "=" not in word]
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(named[0] if named else scratch).absolute(), given)
