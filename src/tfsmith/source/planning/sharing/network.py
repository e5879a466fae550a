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
    facts = {"bazel": bazel, "release": builder.release}
    if site.self_contained and not flags.repository_cache:
        builder.problems.append(diagnose("bazel-lacks-bundles", (), None, **facts))
    if site.distdirs and flags.distdir:
        builder.loading += [f"{flags.distdir}={folder}" for folder in site.distdirs]
    elif site.distdirs:
        builder.warnings.append(diagnose("bazel-ignores-option", option="--distdir", bazel=bazel))

    if site.bundle:
        builder.loading += [
            f"--override_repository={name}={site.bundle}/repositories/{name}"
            for name in site.vendored
        ]
        if flags.disable_download and NO_DOWNLOADS not in builder.loading:
            builder.loading.append(NO_DOWNLOADS)
    elif mirror := builder.route.upstream_mirror():
        _mirror(builder, mirror, bazel, flags)

    if builder.host.own_pypi and builder.recipe.hermetic_python.value:
        # rules_python runs pip with --isolated, which would hide PIP_INDEX_URL from it.
        builder.loading.append("--repo_env=RULES_PYTHON_PIP_ISOLATED=0")

    if not flags.repository_cache:
        return None
    folder = f"{site.bundle}/bazel" if site.bundle else f"{SHARED}/downloads"
    builder.loading.append(f"--repository_cache={folder}")
    return folder


def _mirror(builder: PlanBuilder, mirror: str, bazel: str, flags: BazelFlags) -> None:
    scheme, _, address = quote(mirror.rstrip("/"), safe="%/:[]~+,=@").partition("://")
    if not flags.downloader_config or (scheme == "http" and not flags.rewrites_scheme):
        builder.warnings.append(diagnose("bazel-ignores-option", option="--mirror", bazel=bazel))
        return
    # The pattern is Java's, and sees a URL without its scheme. What the mirror serves stays as is.
    target = f"{scheme}://{address}" if flags.rewrites_scheme else address
    rule = f"rewrite (?!{re.escape(address)}/)(.*) {target}/$1\n"
    # Some Bazel servers read a file of one name only once.
    file = f"{builder.work}/mirror-{cache.key(rule)[:8]}.cfg"
    builder.setup.append(Write(file, rule))
    builder.loading.append(f"--experimental_downloader_config={file}")
    builder.choose("mirror", mirror, "serves tfsmith's downloads and Bazel's, as MIRROR/HOST/PATH")
