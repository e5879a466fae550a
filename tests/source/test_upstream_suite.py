"""TensorFlow's own Python tests, on the wheel that tfsmith builds. The oracle is PyPI's wheel.

Each outcome is kept in the cache, by wheel and file, so a run that was stopped goes on.
"""

import json
import os
import random
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import built_wheels
import pytest

from tfsmith import cache, process
from tfsmith.problems import TfsmithError

pytestmark = pytest.mark.slow
SEED, FILES = 19, 150
FOLDERS = ("kernel_tests", "data", "eager", "saved_model")
# A file that takes PyPI's wheel longer is passed over. Ours gets more, so that noise fails nothing.
STOCK_SECONDS, OUR_SECONDS = 90, 600
# The errors of what `plan` lists as lacking.
LACKING = re.compile(r"tfsmith built this TensorFlow without|SobolSample|scheme 'gs'")


def run(python, file, seconds):
    """Return each case's failure, or None for one that passed. A file that dies gives no case."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        env = {"XML_OUTPUT_FILE": str(report), "TEST_TMPDIR": folder, "TMPDIR": folder}
        try:
            process.run(
                [python, "-P", "-B", file], env=os.environ | env, cwd=folder, timeout=seconds
            )
            cases = ElementTree.parse(report).iter("testcase")
        except (TfsmithError, OSError, ElementTree.ParseError):
            return {}
        return {
            f"{case.get('classname')}.{case.get('name')}": failure(case)
            for case in cases
            if case.get("status") == "run"
        }


def failure(case):
    found = [*case.iter("failure"), *case.iter("error")]
    return "".join(f"{each.get('message')}\n{each.text}" for each in found) or None


def outcomes(python, file, seconds, attempt=0):
    def make(folder):
        (folder / "cases.json").write_text(json.dumps(run(python, file, seconds)))

    name = f"{file.stem[:40]}-{cache.key(str(python), str(file), attempt)[:12]}"
    return json.loads((cache.obtain("outcomes", name, make) / "cases.json").read_text())


def drawn(tree, stock, pool):
    """Return the first files, in a seeded order, of which some case passes on PyPI's wheel."""
    python = tree / "tensorflow/python"
    waiting = sorted(file for name in FOLDERS for file in (python / name).rglob("*_test.py"))
    random.Random(SEED).shuffle(waiting)
    passing = {}
    while len(passing) < FILES:
        files = [waiting.pop() for _ in range(FILES - len(passing))]
        results = pool.map(lambda file: outcomes(stock, file, STOCK_SECONDS), files)
        for file, cases in zip(files, results, strict=True):
            if names := {name for name, failed in cases.items() if not failed}:
                passing[file] = names
    return passing


def differences(python, file, names):
    """Return the failure of each case that does not pass here, in either of two runs."""
    failures = dict.fromkeys(names, "it did not run")
    for attempt in range(2):
        cases = outcomes(python, file, OUR_SECONDS, attempt)
        failures = {name: cases.get(name, said) for name, said in failures.items()}
        failures = {name: said for name, said in failures.items() if said}
        if all(map(LACKING.search, failures.values())):
            break
    return {f"{file.name} {name}": said for name, said in failures.items()}


def test_every_case_that_passes_on_pypis_wheel_passes_on_ours(tensorflow_tree):
    ours, _ = built_wheels.native()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passing = drawn(tensorflow_tree, built_wheels.stock(), pool)
        found = pool.map(lambda file: differences(ours, file, passing[file]), passing)
        failures = {name: said for each in found for name, said in each.items()}
    wrong = {name: said[-400:] for name, said in failures.items() if not LACKING.search(said)}
    total, lacking = sum(map(len, passing.values())), len(failures) - len(wrong)
    print(f"{len(passing)} files, {total} cases: {lacking} need what it lacks, {len(wrong)} fail")
    assert not wrong
