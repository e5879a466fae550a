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
from tfsmith.source.request import NetworkOptions

_NATIVE = re.compile(r"-m(?:arch|cpu|tune)=native")


def apply(
    builder: PlanBuilder, compiler: BuildCompiler, bazel: str, flags: BazelFlags, *, has_cuts: bool
) -> None:
    """Add the flags for every cache and service, or the reasons why this Bazel cannot use them."""
    site = builder.request.site
    _name_the_toolchain(builder, compiler, flags)
    _check_bazel(builder, bazel, flags)
    if flags.disk_cache:
        _disk_cache(builder, flags)
    if not site.remote:
        return
    if site.remote_cache:
        _cache(builder, site.remote_cache, flags)
    if site.remote_executor:
        _executor(builder, site.remote_executor, compiler)
    if site.remote_executor and has_cuts:
        # The generators of a cut tree are built for this processor, and use this machine's Python.
        builder.building += ["--strategy=Genrule=local", "--strategy=Action=local"]
    for header in site.remote_headers:
        builder.secret.append(Secret(f"--remote_header={header.reveal()}"))
    if not site.remote_upload:
        builder.building.append("--noremote_upload_local_results")
    _check_keys(builder, compiler, bazel, flags)


def _name_the_toolchain(builder: PlanBuilder, compiler: BuildCompiler, flags: BazelFlags) -> None:
    """Put the tools' versions in Bazel's keys, which hold only the path of a system's compiler.

    Python is left out: its headers are inputs, and the rest serves wheels for every Python.
    """
    parts = []
    for tool, version in builder.tools.items():
        if tool not in ("python", "bazel", "jdk"):
            parts.append(f"{tool}-{version}")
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


def _check_bazel(builder: PlanBuilder, bazel: str, flags: BazelFlags) -> None:
    lacking = [what for what, has in _needs(builder, flags).items() if not has]
    if lacking:
        facts = {"what": lacking[0], "bazel": bazel, "release": builder.release}
        builder.problems.append(diagnose("bazel-lacks-remote", (), None, **facts))


def _needs(builder: PlanBuilder, flags: BazelFlags) -> dict[str, bool]:
    """Return each thing that the request needs of Bazel, and whether this Bazel has it."""
    site = builder.request.site
    needs = {}
    if site.remote_cache and _is_http(site.remote_cache):
        needs["a remote cache"] = flags.http_cache
    for url in filter(None, (site.remote_cache, site.remote_executor)):
        if not _is_http(url):
            needs["a gRPC service"] = flags.grpc
            needs["a password over gRPC"] = flags.remote_header or not login_for(url, site.logins)
    if site.remote and site.remote_headers:
        needs["--remote-header"] = flags.remote_header
    return needs


def _disk_cache(builder: PlanBuilder, flags: BazelFlags) -> None:
    if _disk_cache_works(builder.request.site, flags):
        builder.building.append(f"--disk_cache={SHARED}/objects")
    if builder.editable:
        # Or an edit during a compile would store the new object under the old source's key.
        builder.building.append("--experimental_guard_against_concurrent_changes")


def _disk_cache_works(site: NetworkOptions, flags: BazelFlags) -> bool:
    """Return whether this Bazel can use a disk cache beside the request's remote service."""
    if site.remote_executor:
        return flags.disk_with_executor
    if not site.remote_cache:
        return True
    if _is_http(site.remote_cache):
        return flags.disk_with_http
    return flags.disk_with_grpc


def _cache(builder: PlanBuilder, url: str, flags: BazelFlags) -> None:
    site = builder.request.site
    if not _is_http(url):
        builder.building.append(f"--remote_cache={_grpc(builder, url)}")
    elif site.remote_executor:
        message = "Bazel cannot use an HTTP cache beside --remote-executor, which has its own"
        builder.bad_usage(message)
    else:
        flag = "--remote_cache" if flags.grpc else "--remote_http_cache"
        builder.building.append(f"{flag}={url}")
        if login_for(url, site.logins):
            builder.secret.append(Secret(f"{flag}={join(url, site.logins)}"))
    if not site.remote_executor:
        builder.building.append("--remote_local_fallback")  # or a gRPC cache that is down is fatal
    reason = "only read"
    if site.remote_upload:
        reason = "read and written"
    builder.choose("cache", url, f"{reason}; if it is down, the build goes on without it")


def _executor(builder: PlanBuilder, url: str, compiler: BuildCompiler) -> None:
    endpoint = _grpc(builder, url)
    builder.building.append(f"--remote_executor={endpoint}")
    # TensorFlow's own .bazelrc keeps every action local.
    builder.building.append("--spawn_strategy=remote,local")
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
    """Return a URL's endpoint, and add the flags in which Bazel takes its instance and password."""
    parts = urlsplit(url)
    instance = unquote(parts.path.strip("/"))
    instance_flag = f"--remote_instance_name={instance}"
    if instance and instance_flag not in builder.building:
        builder.building.append(instance_flag)
    login = login_for(url, builder.request.site.logins)
    if login and login.user:
        user, _, password = login.user.reveal().partition(":")
        pair = base64.b64encode(unquote(f"{user}:{password}").encode()).decode()
        header = Secret(f"--remote_header=Authorization=Basic {pair}")
        if header not in builder.secret:
            builder.secret.append(header)
    return f"{parts.scheme}://{parts.netloc}"


def _check_keys(
    builder: PlanBuilder, compiler: BuildCompiler, bazel: str, flags: BazelFlags
) -> None:
    """Refuse keys that mean other code on another machine, and warn of keys that none shares."""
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
