"""Tells Bazel where its own downloads come from: a cache, a mirror, a folder or a bundle."""

import re
from urllib.parse import quote

from tfsmith import cache
from tfsmith.problems import diagnose
from tfsmith.releases import BazelFlags
from tfsmith.source.planning.builder import SHARED, PlanBuilder
from tfsmith.source.steps import Write

NO_DOWNLOADS = "--experimental_repository_disable_download"


def apply(builder: PlanBuilder, bazel: str, flags: BazelFlags) -> str | None:
    """Add the flags. Returns the folder in which Bazel keeps downloads by their hash, if any."""
    site = builder.request.site
    if site.self_contained and not flags.repository_cache:
        problem = diagnose("bazel-lacks-bundles", bazel=bazel, release=builder.release)
        builder.problems.append(problem)
    if site.distdirs:
        _distdirs(builder, bazel, flags)
    if site.bundle:
        _bundle(builder, flags)
    elif mirror := builder.route.upstream_mirror():
        _mirror(builder, mirror, bazel, flags)
    if builder.host.own_pypi and builder.recipe.hermetic_python.value:
        # rules_python runs pip with --isolated, which would hide PIP_INDEX_URL from it.
        builder.loading.append("--repo_env=RULES_PYTHON_PIP_ISOLATED=0")
    return _repository_cache(builder, flags)


def _distdirs(builder: PlanBuilder, bazel: str, flags: BazelFlags) -> None:
    if not flags.distdir:
        builder.warnings.append(diagnose("bazel-ignores-option", option="--distdir", bazel=bazel))
        return
    builder.loading += [f"{flags.distdir}={folder}" for folder in builder.request.site.distdirs]


def _bundle(builder: PlanBuilder, flags: BazelFlags) -> None:
    site = builder.request.site
    for name in site.vendored:
        builder.loading.append(f"--override_repository={name}={site.bundle}/repositories/{name}")
    if flags.disable_download and NO_DOWNLOADS not in builder.loading:
        builder.loading.append(NO_DOWNLOADS)


def _repository_cache(builder: PlanBuilder, flags: BazelFlags) -> str | None:
    if not flags.repository_cache:
        return None
    folder = f"{SHARED}/downloads"
    if bundle := builder.request.site.bundle:
        folder = f"{bundle}/bazel"
    builder.loading.append(f"--repository_cache={folder}")
    return folder


def _mirror(builder: PlanBuilder, mirror: str, bazel: str, flags: BazelFlags) -> None:
    scheme, _, address = quote(mirror.rstrip("/"), safe="%/:[]~+,=@").partition("://")
    reaches_mirror = scheme != "http" or flags.rewrites_scheme
    if not (flags.downloader_config and reaches_mirror):
        builder.warnings.append(diagnose("bazel-ignores-option", option="--mirror", bazel=bazel))
        return
    target = address
    if flags.rewrites_scheme:
        target = f"{scheme}://{address}"
    # The pattern is Java's, and sees a URL without its scheme. It leaves the mirror's own alone.
    rule = f"rewrite (?!{re.escape(address)}/)(.*) {target}/$1\n"
    # Some Bazel servers read a config only once, so another rule needs another file name.
    file = f"{builder.work}/mirror-{cache.key(rule)[:8]}.cfg"
    builder.setup.append(Write(file, rule))
    builder.loading.append(f"--experimental_downloader_config={file}")
    builder.choose("mirror", mirror, "serves tfsmith's downloads and Bazel's, as MIRROR/HOST/PATH")
