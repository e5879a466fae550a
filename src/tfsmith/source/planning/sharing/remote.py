"""Lets builds share their work: on this disk, through a remote cache, or on remote workers."""

import base64
import re
from urllib.parse import unquote, urlsplit

from tfsmith import cache
from tfsmith.credentials import Secret, join, login_for
from tfsmith.problems import diagnose
from tfsmith.releases import BazelFlags
from tfsmith.source.plan import BuildCompiler
from tfsmith.source.planning.builder import SHARED, PlanBuilder

_NATIVE = re.compile(r"-m(?:arch|cpu|tune)=native")


def apply(
    builder: PlanBuilder, compiler: BuildCompiler, bazel: str, flags: BazelFlags, *, has_cuts: bool
) -> None:
    """Add the flags for every cache and service, or the reasons why this Bazel cannot use them."""
    site = builder.request.site
    _name_the_toolchain(builder, compiler, flags)
    needs = _needs(builder, flags)
    if lacking := [what for what, has in needs.items() if not has]:
        facts = {"what": lacking[0], "bazel": bazel, "release": builder.release}
        builder.problems.append(diagnose("bazel-lacks-remote", (), None, **facts))
    if flags.disk_cache and _disk_goes_with(builder, flags):
        builder.building.append(f"--disk_cache={SHARED}/objects")
    if flags.disk_cache and builder.editable:
        # Or an edit during a compile would store the new object under the old source's key.
        builder.building.append("--experimental_guard_against_concurrent_changes")
    if site.remote_cache:
        _cache(builder, site.remote_cache, flags)
    if site.remote_executor:
        _executor(builder, site.remote_executor, compiler)
    if site.remote_executor and has_cuts:
        # The generators of a cut tree are built for this processor, and use this machine's Python.
        builder.building += ["--strategy=Genrule=local", "--strategy=Action=local"]
    if site.remote:
        builder.secret += [
            Secret(f"--remote_header={each.reveal()}") for each in site.remote_headers
        ]
        builder.building += [] if site.remote_upload else ["--noremote_upload_local_results"]
        _check_keys(builder, compiler, bazel, flags)


def _name_the_toolchain(builder: PlanBuilder, compiler: BuildCompiler, flags: BazelFlags) -> None:
    """Bazel's keys hold a system compiler's path, but not which compiler lies there.

    Python is left out: its headers are inputs, and the rest serves wheels for every Python.
    """
    parts = [f"{name}-{version}" for name, version in builder.tools.items() if name != "python"]
    parts = [part for part in parts if not part.startswith(("bazel", "jdk"))]
    if compiler.cc and not compiler.prefix:
        platform = builder.host.platform
        build = dict(builder.host.digests).get(compiler.cc, platform.distro)
        parts.append(cache.key(build, platform.glibc)[:12])
    name = re.sub(r"\W", "_", "_".join(parts))
    builder.building.append(f"--action_env=TFSMITH_TOOLCHAIN={name}")
    if flags.host_action_env:
        builder.building.append(f"--host_action_env=TFSMITH_TOOLCHAIN={name}")
    else:
        builder.building.append(f"--host_copt=-DTFSMITH_TOOLCHAIN={name}")


def _needs(builder: PlanBuilder, flags: BazelFlags) -> dict[str, bool]:
    site, needs = builder.request.site, {}
    if site.remote_cache and _is_http(site.remote_cache):
        needs["a remote cache"] = flags.http_cache
    for url in filter(None, (site.remote_cache, site.remote_executor)):
        if not _is_http(url):
            needs["a gRPC service"] = flags.grpc
            needs["a password over gRPC"] = flags.remote_header or not login_for(url, site.logins)
    if site.remote and site.remote_headers:
        needs["--remote-header"] = flags.remote_header
    return needs


def _disk_goes_with(builder: PlanBuilder, flags: BazelFlags) -> bool:
    site = builder.request.site
    if site.remote_executor:
        return flags.disk_with_executor
    if site.remote_cache:
        return flags.disk_with_http if _is_http(site.remote_cache) else flags.disk_with_grpc
    return True


def _cache(builder: PlanBuilder, url: str, flags: BazelFlags) -> None:
    site = builder.request.site
    if not _is_http(url):
        builder.building.append(f"--remote_cache={_grpc(builder, url)}")
    elif site.remote_executor:
        message = "Bazel cannot use an HTTP cache beside --remote-executor, which has its own"
        builder.problems.append(diagnose("bad-usage", message=message, command="tfsmith plan"))
    else:
        flag = f"--remote_{'cache' if flags.grpc else 'http_cache'}"
        builder.building.append(f"{flag}={url}")
        if login_for(url, site.logins):
            builder.secret.append(Secret(f"{flag}={join(url, site.logins)}"))
    if not site.remote_executor:
        builder.building.append("--remote_local_fallback")  # or a gRPC cache that is down is fatal
    reason = "read and written" if site.remote_upload else "only read"
    builder.choose("cache", url, f"{reason}; if it is down, the build goes on without it")


def _executor(builder: PlanBuilder, url: str, compiler: BuildCompiler) -> None:
    # TensorFlow's own .bazelrc keeps every action local.
    builder.building += [
        f"--remote_executor={_grpc(builder, url)}",
        "--spawn_strategy=remote,local",
    ]
    if builder.relocated:
        # Its linker has the cache's path compiled in, so it is no input that a worker could share.
        builder.building.append("--strategy=CppLink=local")
        reason = "the compiler is sent to its workers; links run here"
    elif not compiler.cc:
        reason = "Bazel sends the compiler that it downloads to the workers"
    else:
        reason = f"its workers need this {compiler.family} at the same path, on the same system"
    builder.choose("executor", url, reason)


def _grpc(builder: PlanBuilder, url: str) -> str:
    """Returns the endpoint. Bazel takes the instance and a password only in flags of their own."""
    parts = urlsplit(url)
    instance = f"--remote_instance_name={unquote(parts.path.strip('/'))}"
    if parts.path.strip("/") and instance not in builder.building:
        builder.building.append(instance)
    if (login := login_for(url, builder.request.site.logins)) and login.user:
        user, _, password = login.user.reveal().partition(":")
        pair = base64.b64encode(unquote(f"{user}:{password}").encode()).decode()
        header = Secret(f"--remote_header=Authorization=Basic {pair}")
        builder.secret += [] if header in builder.secret else [header]
    return f"{parts.scheme}://{parts.netloc}"


def _check_keys(
    builder: PlanBuilder, compiler: BuildCompiler, bazel: str, flags: BazelFlags
) -> None:
    given = (builder.answers.get("CC_OPT_FLAGS", ""), *builder.request.bazel_args)
    if native := _NATIVE.search(" ".join(given)):
        builder.problems.append(diagnose("native-in-shared-cache", flag=native[0]))
    cause = None
    if builder.windows:
        cause = "on Windows"
    elif not flags.repo_env or builder.inherits_path:
        cause = f"with Bazel {bazel}"
    elif compiler.prefix and not builder.relocated:
        cause = f"with this provisioned {compiler.family}"
    if cause:
        builder.warnings.append(diagnose("keys-hold-cache-path", cause=cause))


def _is_http(url: str) -> bool:
    return url.startswith("http")
