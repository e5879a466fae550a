"""Refuses the requests that no choice of tools could make work."""

import re

from tfsmith.problems import diagnose
from tfsmith.releases import Range
from tfsmith.source.planning.builder import PlanBuilder

APPLE_SILICON = Range("2.5")
# .bazelrc has `startup --windows_enable_symlinks` from this release on.
NEEDS_SYMLINKS = Range("2.14")
_ANDROID = re.compile(r"--config[= ]android\w*")


def check(builder: PlanBuilder) -> None:
    """Add a problem, or a blocker, for each reason to refuse the request."""
    on_apple_silicon = builder.system == "macos" and builder.host.platform.machine == "aarch64"
    if on_apple_silicon and builder.release not in APPLE_SILICON:
        builder.problems.append(diagnose("apple-silicon-unsupported", release=builder.release))

    flags = " ".join(builder.request.bazel_args)
    android = _ANDROID.search(flags)
    names_ndk = builder.request.label and "ANDROID_NDK_HOME=" in flags
    if android and not names_ndk:
        builder.problems.append(diagnose("android-unsupported", flag=android[0]))

    needs_symlinks = builder.windows and builder.release in NEEDS_SYMLINKS
    if needs_symlinks and not builder.host.symlinks:
        builder.blockers.append(diagnose("symlinks-forbidden", release=builder.release))
