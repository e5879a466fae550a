"""The headers that an SDK adds to TensorFlow's, so that custom ops compile against it.

Many projects take only a TensorFlow root folder, and compile with `-IROOT/include` and no flag of
ours. So these headers are merged into include/, and version.h itself defines the version macros.
"""

from pathlib import Path

import msgspec

from tfsmith.ops.porting.headers import VERSION_HEADER, Headers
from tfsmith.ops.support import OWN_INCLUDE
from tfsmith.sdk.kit import Kit
from tfsmith.sdk.pieces import files_in

_RELEASE_VERSION = "tensorflow/core/public/release_version.h"
_CLASSIC_OP = "tensorflow/core/framework/op_kernel.h"


class OpSupport(msgspec.Struct, frozen=True):
    """Which kinds of op an SDK can build, and what they need.

    `files` go under include/. `folders` are further include folders, relative to include/.
    """

    portable: bool = False
    classic: bool = False
    files: dict[str, bytes] = {}
    folders: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()


def of(kit: Kit) -> OpSupport:
    """Return what to add to the SDK of a kit."""
    apis = {target.api for target in kit.targets}
    if apis == {"lite"}:
        return OpSupport()
    # These are always copied, as tfsmith may be installed only for this run.
    files = {name: file.read_bytes() for name, file in files_in(OWN_INCLUDE)}
    root = next(entry.parent for entry in kit.includes if entry.name == "tensorflow")
    headers = Headers(kit.release, (root,))
    if "cc" in apis and kit.framework and headers.has(_CLASSIC_OP):
        return _with_classic_ops(files, headers, root)
    return OpSupport(portable=True, files=files)


def _with_classic_ops(own: dict[str, bytes], headers: Headers, root: Path) -> OpSupport:
    macros = headers.missing_macros()
    added = headers.forwarding_headers() | headers.cuda_headers()
    files = own | {name: text.encode() for name, text in added.items()}
    files |= _version_headers(root, macros)
    return OpSupport(
        portable=True,
        classic=True,
        files=files,
        folders=tuple(one.relative_to(root).as_posix() for one in headers.extra_folders()),
        defines=tuple(f"{name}={value}" for name, value in macros.items() if value.isdigit()),
    )


def _version_headers(root: Path, macros: dict[str, str]) -> dict[str, bytes]:
    """Return version headers that define the macros which a release leaves to its own build.

    Those releases also moved TF_VERSION_STRING to release_version.h, so version.h includes that.
    """
    if not macros:
        return {}
    note = "// Added by tfsmith: this release leaves its version macros to its own build.\n"
    defined = ""
    for name, value in macros.items():
        defined += f"#ifndef {name}\n#define {name} {value}\n#endif\n"
    included = f'\n{note}#include "{_RELEASE_VERSION}"\n'
    return {
        _RELEASE_VERSION: f"{note}{defined}\n".encode() + (root / _RELEASE_VERSION).read_bytes(),
        VERSION_HEADER: (root / VERSION_HEADER).read_bytes() + included.encode(),
    }
