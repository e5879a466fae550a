"""Plans for hosts that a test describes, and ways to read them."""

from pathlib import Path

import pytest

from tfsmith import TfsmithError, releases
from tfsmith.host import platforms
from tfsmith.host.compilers import Compiler
from tfsmith.source import prepare
from tfsmith.source.planning.builder import Host
from tfsmith.source.planning.planner import make_plan
from tfsmith.source.request import BuildRequest
from tfsmith.source.routes import origins

GB = 1 << 30
PROGRAMS = frozenset(["git", "patch", "unzip", "zip", "which", "xxd", "g++", "python3"])


def gcc(version):
    return Compiler("gcc", version, Path("/usr/bin/gcc"), Path("/usr/bin/g++"))


def on(platform, request, **facts):
    usual = {"cache": "/c", "cores": 8, "memory": 32 * GB, "free_disk": 500 * GB}
    usual["system_python"] = True
    host = Host(platforms.parse(platform), here=True, **{"programs": PROGRAMS, **usual, **facts})
    origin = origins.locate(request)
    return make_plan(origin, releases.recipe(origin.release, host.platform.system), host)


def of_kind(plan, kind):
    return [step for stage in plan.stages for step in stage.steps if isinstance(step, kind)]


def answers(plan):
    return dict(plan.preparations[-1].steps[-1].env)


def command(plan):
    return plan.building[0].steps[0].argv


def ids(diagnoses):
    return [diagnosis.id for diagnosis in diagnoses]


def refusal(source, **options):
    with pytest.raises(TfsmithError) as raised:
        prepare.plan(BuildRequest(source, **{"platform": "linux", **options}))
    assert raised.value.exit_code in (1, 2)
    return raised.value.diagnoses
