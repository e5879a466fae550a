"""The facts that a plan is made from, and the plan while it is being made."""

from pathlib import Path
from typing import Any

import msgspec

from tfsmith.credentials import Secret
from tfsmith.host.compilers import Compiler
from tfsmith.host.gpus import Gpu, Toolkit
from tfsmith.host.platforms import Platform
from tfsmith.host.programs import Bazel, Jdk
from tfsmith.host.pythons import Python
from tfsmith.host.windows import VisualStudio
from tfsmith.problems import Diagnosis, diagnose
from tfsmith.releases import Fact, Recipe
from tfsmith.source import routes
from tfsmith.source.plan import Choice
from tfsmith.source.request import BuildRequest
from tfsmith.source.routes import fetching
from tfsmith.source.steps import CACHE, Stage, Step, Variables

FILES = Path(__file__).parent.parent / "files"
# What every build on a machine shares: Bazel's downloads and compiled objects.
SHARED_ENTRY = "packages/bazel"
SHARED = f"{CACHE}/{SHARED_ENTRY}"


class Host(msgspec.Struct, frozen=True):
    """The machine that will build. Of one that is not `here`, only the platform is known.

    `digests` gives the hash of each compiler. Without `loopback`, Bazel can have no server.
    `own_pypi` says that the user has named a mirror of PyPI, and `system_python` that a plain
    `python` is on the system's own PATH. `relative_time` is 2 for a core of half the typical speed.
    """

    platform: Platform
    here: bool
    cache: str = ""
    cores: int = 0
    relative_time: float = 1
    memory: int = 0
    free_disk: int = 0
    python: Python | None = None
    python_version: str | None = None
    python_has_headers: bool = False
    compilers: tuple[Compiler, ...] = ()
    bazels: tuple[Bazel, ...] = ()
    jdks: tuple[Jdk, ...] = ()
    gpus: tuple[Gpu, ...] = ()
    toolkits: tuple[Toolkit, ...] = ()
    studios: tuple[VisualStudio, ...] = ()
    msys2: Path | None = None
    programs: frozenset[str] = frozenset()
    variables: Variables = ()
    digests: Variables = ()
    loopback: bool = True
    own_pypi: bool = False
    symlinks: bool = True
    system_python: bool = False
    cpu_features: frozenset[str] | None = None


class PlanBuilder:
    """Collects what each part of the planner decides. Problems add up, to be reported together."""

    def __init__(self, request: BuildRequest, recipe: Recipe, host: Host, entry: str) -> None:
        self.request = request
        self.recipe = recipe
        self.host = host
        self.route = routes.of(request)
        self.release = recipe.release.version
        self.system = host.platform.system
        self.windows = self.system == "windows"
        self.work = f"{CACHE}/{entry}"
        self.tree = f"{self.work}/tree"
        if self.windows:
            # Packaging reads bazel-tensorflow/ there, which Bazel names after this folder.
            self.tree = f"{self.work}/tensorflow"
        self.choices: list[Choice] = []
        self.problems: list[Diagnosis] = []
        self.blockers: list[Diagnosis] = []  # what the machine lacks, and its user can cure
        self.warnings: list[Diagnosis] = []
        self.provisions: list[Stage] = []
        self.setup: list[Step] = []  # files to write in the build folder
        self.tools: dict[str, str] = {}
        self.programs: set[str] = set()  # that the system must have
        self.packages_needed: Variables = ()  # those and the release's own, wherever they come from
        self.launchers: dict[str, tuple[str, ...]] = {}  # programs to put on the actions' PATH
        self.env: dict[str, str] = {}  # for configure and Bazel alike
        self.path: list[str] = []
        self.answers: dict[str, str] = dict(recipe.answers.value)
        self.loading: list[str] = []  # Bazel's flags, as in plan.Bazel
        self.building: list[str] = []
        self.secret: list[Secret] = []
        self.editable = False  # the source is a checkout
        self.relocated = False  # actions name the compiler by a relative path
        self.inherits_path = False  # the actions of tools get the whole PATH
        self.repositories: dict[str, str] = {}  # the folder of each that stands in for a download
        self.result_system = host.platform.system
        self.machine: str = host.platform.machine  # that the result runs on
        self.emulator: tuple[str, ...] = ()  # the start of a command that runs it here
        self.unverifiable: Diagnosis | None = None  # why nothing can run it here
        self.features: dict[str, bool] = {}
        self.jobs = 8  # this and the heap are assumed of a machine whose size is not known
        self.heap = 4 << 30
        self.cuda: str | None = None  # its version, once chosen
        self.visual_studio: str | None = None
        self.image = host.platform.image
        self.no_image: Diagnosis | None = None

    def choose(self, name: str, value: str, reason: str, fact: Fact[Any] | None = None) -> None:
        """Record a decision, with the fact that it rests on."""
        if fact:
            self.choices.append(Choice(name, value, reason, fact.source, fact.inferred))
        else:
            self.choices.append(Choice(name, value, reason))

    def bad_usage(self, message: str) -> None:
        """Add the problem for options that cannot be used as they were given."""
        self.problems.append(diagnose("bad-usage", message=message, command="tfsmith plan"))

    def answer(self, **answers: str) -> None:
        """Give configure those of these answers that this release reads."""
        for name, value in answers.items():
            if name in self.recipe.variables.value:
                self.answers[name] = value

    def conda(self, specs: list[str], reason: str, date_ahead: str | None = None) -> str:
        """Provision conda-forge packages, and return their prefix."""
        stage, prefix = fetching.from_conda(specs, reason, date_ahead, self.host.platform)
        if stage not in self.provisions:
            self.provisions.append(stage)
        return prefix
