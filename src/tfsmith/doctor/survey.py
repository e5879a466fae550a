"""Gathers all that must be asked of other programs or of the disk, in one round of probes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfsmith import cache, process, progress
from tfsmith.doctor import building, compiling, environment, loading
from tfsmith.doctor.environment import Environment
from tfsmith.doctor.probes import Probe, Probes
from tfsmith.doctor.report import Findings, Host
from tfsmith.host import compilers, cpus, gpus, platforms, programs, pythons, resources, windows
from tfsmith.host.pythons import Python
from tfsmith.installs import Installation
from tfsmith.problems import Diagnosis, diagnose
from tfsmith.releases import Release

_Questions = dict[str, tuple[str, Callable[[], Any]]]

# By the field of Host that each fills.
_LISTS: _Questions = {
    "gpus": ("the GPUs", gpus.gpus),
    "compilers": ("the compilers", lambda: tuple(compilers.candidates())),
    "pythons": ("the Pythons", pythons.installed),
    "cuda_toolkits": ("the CUDA toolkits", gpus.cuda_toolkits),
    "visual_studios": ("Visual Studio", windows.visual_studios),
    "bazels": ("Bazel", programs.bazels),
    "jdks": ("the JDKs", programs.jdks),
}
_VALUES: _Questions = {
    "msys2": ("MSYS2", windows.msys2),
    "cores": ("the cores", resources.cores),
    "memory": ("the memory", resources.memory),
    "free_disk": ("the disk", lambda: resources.free_disk(cache.root())),
}


class Survey(progress.Reporter):
    """The answers. `environment` is None if the interpreter does not run.

    `build_python` is the interpreter that the planned build must use, if the user named one.
    """

    def __init__(self, interpreter: Path, release: Release, build_python: Path | None) -> None:
        self.environment: Environment | None = None
        self.loaded: process.Finished | None = None
        self.named_compiler: Findings | None = None
        self.warnings: list[Diagnosis] = []
        platform = platforms.current()
        probes = Probes()
        with progress.reporting(self):
            probes.start(f"the environment of {interpreter}", lambda: self._read(interpreter), None)
            answers: dict[str, Probe[Any]] = {}
            for field, (subject, ask) in _LISTS.items():
                answers[field] = probes.start(subject, ask, ())
            for field, (subject, ask) in _VALUES.items():
                answers[field] = probes.start(subject, ask, None)
            cpu = probes.start("the processor", cpus.current, None)
            build = probes.start("the build", lambda: building.planned(release, build_python), None)
            writable = probes.start("the cache", cache.writable, True)
            self.warnings += probes.finish()
        if not writable.answer:
            self.warnings.append(diagnose("cache-read-only", path=cache.root()))
        self.build = build.answer
        self.host = Host(
            system=platform.system,
            machine=platform.machine,
            distro=platform.distro,
            glibc=platform.glibc,
            cpu=cpu.answer.name if cpu.answer else None,
            cpu_features=tuple(sorted(cpu.answer.features)) if cpu.answer else (),
            cache=cache.root(),
            **{field: probe.answer for field, probe in answers.items()},
        )

    @property
    def python(self) -> Python | None:
        """The interpreter, if it runs."""
        return self.environment.python if self.environment else None

    @property
    def installation(self) -> Installation | None:
        """The interpreter's TensorFlow, if it has one."""
        return self.environment.installation if self.environment else None

    def warn(self, diagnosis: Diagnosis) -> None:
        """Keep a probe's warning for the report."""
        self.warnings.append(diagnosis)

    def _read(self, interpreter: Path) -> None:
        self.environment = environment.read(interpreter)
        installation = self.environment.installation
        if installation:
            self.loaded = loading.attempt(installation)
        self.named_compiler = compiling.named_compiler(installation)
