"""Builds the steps that bring something into the cache."""

from collections.abc import Sequence

from tfsmith.host.platforms import Platform
from tfsmith.source.steps import CACHE, Download, Install, Stage
from tfsmith.toolchain import conda, downloads


def download(
    url: str | Sequence[str], sha256: str | None, sha256_url: str | None = None
) -> Download:
    """Return the step that downloads a file to its place in the cache."""
    urls = (url,) if isinstance(url, str) else tuple(url)
    entry = f"{downloads.KIND}/{downloads.entry_name(urls[0], sha256)}"
    return Download(urls, f"{CACHE}/{entry}/{downloads.file_name(urls[0])}", sha256, sha256_url)


def from_conda(
    specs: Sequence[str], reason: str, date_ahead: str | None, platform: Platform
) -> tuple[Stage, str]:
    """Return the stage that installs conda-forge packages, and their prefix."""
    entry = f"{conda.KIND}/{conda.entry_name(specs)}"
    prefix = f"{CACHE}/{entry}"
    if date_ahead:
        date_ahead = f"{prefix}/{date_ahead}"
    install = Install(tuple(specs), prefix, date_ahead, locked=conda.locked(specs, platform))
    stage = Stage(f"Install {', '.join(specs)} from conda-forge", reason, (install,), entry)
    return stage, prefix
