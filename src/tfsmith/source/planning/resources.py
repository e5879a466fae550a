"""Sizes Bazel to the machine, and checks the disk, the cache's path and the system's packages."""

import re

from tfsmith.host import platforms
from tfsmith.problems import diagnose
from tfsmith.releases import BazelFlags
from tfsmith.source.planning.builder import PlanBuilder
from tfsmith.source.steps import Variables

MB, GB = 1 << 20, 1 << 30
# A heavy kernel takes about 2 GB to compile, and about twice that through nvcc.
JOB_MEMORY = {False: 2 * GB, True: 4 * GB}
# A job that waits for a service needs no core, and Bazel's count of cores limits the compiles.
CACHE_JOBS_EACH, EXECUTOR_JOBS = 4, 64
HEAP_LIMITS = (1 * GB, 8 * GB)
DISK_GB = {"lite": 10, "tensorflow": 30, "cuda": 60}
CUDA_TOOLKIT_GB = 8
# Bazel refuses a workspace with a space in its path, and crashes on one that is not ASCII.
PLAIN_PATH = re.compile(r"[A-Za-z0-9_./\\:+~-]+")
PACKAGE_NAMES = {("g++", "dnf"): "gcc-c++", ("which", "apt"): "debianutils"}


def size(builder: PlanBuilder, flags: BazelFlags) -> list[str]:
    """Add the flags for jobs and memory, and return Bazel's start-up option for its heap."""
    host, site = builder.host, builder.request.site
    jobs = builder.request.jobs or (EXECUTOR_JOBS if site.remote_executor else None)
    if not host.here:
        builder.jobs = jobs or builder.jobs
        builder.building += [f"--jobs={jobs}"] if jobs else []
        builder.choose("jobs", str(jobs or "one per core"), "that machine's size is not known")
        return []
    heap = min(max(host.memory // 4, HEAP_LIMITS[0]), HEAP_LIMITS[1])
    spare = max(host.memory - heap, GB)
    reason = f"{host.cores} cores and {host.memory / 1e9:.1f} GB, container limits included"
    fitting = max(1, min(host.cores, spare // JOB_MEMORY[builder.request.cuda]))
    at_once, cores = jobs or fitting, host.cores
    if site.remote_executor:
        cores = fitting
    elif site.remote_cache:
        at_once, cores = CACHE_JOBS_EACH * at_once, min(at_once, cores)
    builder.jobs, builder.heap = (at_once if site.remote_executor else min(at_once, cores)), heap
    builder.building += [f"--jobs={at_once}", *flags.resources(spare // MB, cores)]
    said = f"{at_once}, of which {cores} compile here" if site.remote else str(at_once)
    reason = "as asked" if builder.request.jobs else reason
    builder.choose("jobs", f"{said}, with a heap of {heap // MB} MB", reason)
    return [f"--host_jvm_args=-Xmx{heap // MB}m"]


def disk_gb(builder: PlanBuilder) -> int:
    """Return about how much of the cache's disk the build takes."""
    request = builder.request
    kind = "cuda" if request.cuda else request.kind.engine or "tensorflow"
    own = builder.route.disk_gb and builder.route.disk_gb + CUDA_TOOLKIT_GB * request.cuda
    return (own or DISK_GB[kind]) * (2 if request.debug else 1)


def check_storage(builder: PlanBuilder) -> None:
    """Warn of too little disk, and of a cache in which Bazel cannot work."""
    host = builder.host
    if not host.here:
        return
    needed = disk_gb(builder)
    if host.free_disk < needed * 1e9:
        free = f"{host.free_disk / 1e9:.1f}"
        builder.warnings.append(diagnose("disk-low", path=host.cache, free=free, needed=needed))
    if not PLAIN_PATH.fullmatch(host.cache):
        fix = "$env:TFSMITH_CACHE = 'C:\\tfs'" if builder.windows else None
        builder.blockers.append(diagnose("cache-path-unfit", (), fix, path=host.cache))


def packages(builder: PlanBuilder) -> Variables:
    """Return the programs that the system must have, each with its package."""
    recipe, platform = builder.recipe, builder.host.platform
    default = {"windows": "msys2", "macos": "brew"}.get(builder.system, "apt")
    manager = "dnf" if platform.installer == "yum" else platform.installer or default
    wanted = {name: PACKAGE_NAMES.get((name, manager), name) for name in sorted(builder.programs)}
    if builder.route.bazel_downloads:
        wanted |= getattr(recipe.system_packages.value, manager)
    if builder.request.kind.product == "wheel":
        wanted |= getattr(recipe.wheel_packages.value, manager)
    builder.packages_needed = tuple(wanted.items())
    # Few systems have patchelf, and it needs no root.
    if "patchelf" in wanted.keys() - builder.host.programs:
        prefix = builder.conda([wanted.pop("patchelf")], "packaging the wheel runs it")
        builder.launchers["patchelf"] = (f"{prefix}/bin/patchelf",)
    if wanted:
        reason = "the build runs these programs"
        builder.choose("packages", ", ".join(wanted.values()), reason, recipe.system_packages)
    missing = [name for name in wanted if builder.host.here and name not in builder.host.programs]
    if missing:
        fix = platforms.install_command(platform, [wanted[name] for name in missing])
        builder.blockers.append(
            diagnose("system-package-missing", (), fix, program=", ".join(missing))
        )
    return tuple(wanted.items())
