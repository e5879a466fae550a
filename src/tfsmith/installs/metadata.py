"""Lists the TensorFlow distributions in a site-packages folder."""

import os
import re
from pathlib import Path

from tfsmith.installs.installation import Distribution

_VARIANTS = "cpu|gpu|intel|macos|rocm|cpu_aws|aarch64|directml"
_FOLDER = re.compile(
    rf"((?:intel_)?(?:tensorflow|tf_nightly)(?:_(?:{_VARIANTS}|2[._]0_preview))*)"
    r"-(\d[^-]*)(?:-py.*)?\.(?:dist|egg)-info",
    re.IGNORECASE,
)
_OWN_FILE = re.compile(rb"^(\.\./)?tensorflow(_core)?/python/", re.MULTILINE)


def in_folder(site_packages: Path) -> list[Distribution]:
    """Return the distributions whose records are in this folder, those with files first."""
    try:
        names = sorted(os.listdir(site_packages))
    except OSError:  # sys.path may name a zip file, or nothing
        return []
    found = []
    for match in filter(None, map(_FOLDER.fullmatch, names)):
        name = match[1].lower().replace("_", "-")
        has_files = _has_files(site_packages / match[0] / "RECORD")
        found.append(Distribution(name, match[2], site_packages, has_files))
    return sorted(found, key=lambda distribution: not distribution.has_files)


def _has_files(record: Path) -> bool:
    # A real one lists thousands of files, so only a short record needs reading.
    if not record.is_file() or record.stat().st_size > 1 << 16:
        return True
    return bool(_OWN_FILE.search(record.read_bytes()))
