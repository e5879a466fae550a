"""The build requirement that names this very tfsmith, and never a package of that name on PyPI."""

import json
import zipfile
from importlib.metadata import Distribution, PackagePath, distribution
from pathlib import Path
from urllib.parse import urlsplit

from tfsmith import cache


def requirement() -> str:
    """Return a direct reference to where tfsmith came from or, if that is gone, to a copy."""
    installed = distribution("tfsmith")
    url = None
    if recorded := installed.read_text("direct_url.json"):
        url = _recorded_url(recorded)
    if not url:
        url = _repack(installed).as_uri()
    return f"tfsmith @ {url}"


def _recorded_url(text: str) -> str | None:
    """Return the address in a direct_url.json, as the packaging specification defines that file."""
    from urllib.request import url2pathname

    record = json.loads(text)
    url: str = record["url"]
    if url.startswith("file:"):
        path = Path(url2pathname(urlsplit(url).path))
        if not path.exists():
            return None
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if "subdirectory" in record:
        url += f"#subdirectory={record['subdirectory']}"
    return url


def _repack(installed: Distribution) -> Path:
    """Return a wheel, in the cache, made of the installed files."""
    files = list(filter(_belongs_in_wheel, installed.files or ()))
    name = f"tfsmith-{installed.version}"
    wheel = f"{name}-py3-none-any.whl"
    record = ""
    for file in files:
        if file.hash:
            record += f"{file},{file.hash.mode}={file.hash.value},{file.size}\n"

    def make(folder: Path) -> None:
        with zipfile.ZipFile(folder / wheel, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in files:
                archive.writestr(str(file), file.read_binary())
            listing = f"{name}.dist-info/RECORD"
            archive.writestr(listing, f"{record}{listing},,\n")

    return cache.obtain("tfsmith", f"{installed.version}-{cache.key(record)}", make) / wheel


def _belongs_in_wheel(file: PackagePath) -> bool:
    if file.name in ("METADATA", "WHEEL", "entry_points.txt"):
        return True
    return file.parts[0] == "tfsmith" and file.suffix != ".pyc"
