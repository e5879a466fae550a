"""Plans the Bazel targets of the custom ops that `--ops` links into a library.

They are only ever added to the library's link, so no other action of the build changes.
"""

import os
import re
import shlex
from collections.abc import Iterable, Sequence

from tfsmith import cache, disk, templates
from tfsmith.ops import lite
from tfsmith.ops.support import OWN_INCLUDE
from tfsmith.source.planning.builder import PlanBuilder
from tfsmith.source.selective import FILES, linked_ops
from tfsmith.source.selective.linked_ops import OpSources
from tfsmith.source.steps import Copy, Remove, Write

# Flags such as -fopenmp must reach the link too.
_ALSO_LINKS = re.compile(r"-fopenmp|-pthread")


def add(builder: PlanBuilder, repository: str) -> None:
    """Add the steps that write the package `ops` of the library's repository."""
    libraries = linked_ops.read(builder.request)
    folder = f"{repository}/ops"
    builder.setup += [Remove(folder), Copy(str(OWN_INCLUDE), f"{folder}/include")]
    for number, library in enumerate(libraries):
        builder.setup += [
            Copy(str(file), f"{folder}/{number}/{file.relative_to(library.root).as_posix()}")
            for file, _ in library.files
        ]
    # The stage runs again only if its steps change, so they must change with the files.
    headers = [disk.digest(file) for file in sorted(OWN_INCLUDE.rglob("*.h"))]
    digest = cache.key(headers, [library.files for library in libraries])
    for_lite = builder.request.kind.engine == "lite"
    targets = [_target(number, library, for_lite) for number, library in enumerate(libraries)]
    text = templates.render(FILES / "ops.BUILD.jinja", targets=targets, digest=digest)
    builder.setup.append(Write(f"{folder}/BUILD", text))
    names = ", ".join(library.project.name for library in libraries)
    builder.choose("ops", names, "linked in, and registered when the library loads")


def _target(number: int, library: OpSources, for_lite: bool) -> dict[str, Sequence[str]]:
    project = library.project
    mode = lite.DEFINE if for_lite else "TFSMITH_LINK_TENSORFLOW"
    link = [*filter(_ALSO_LINKS.fullmatch, project.flags), *project.link_flags]
    for folder in project.library_dirs:
        link += [f"-L{folder}", f"-Wl,-rpath,{folder}"]
    link += [name if os.path.isabs(name) else f"-l{name}" for name in project.libraries]
    return {
        "srcs": [f"{number}/{name}" for name in library.sources],
        "textual_hdrs": [f"{number}/{name}" for name in library.headers],
        "includes": [f"{number}/{name}".replace("$", "$$") for name in library.includes],
        "local_defines": _words([mode, *project.defines]),
        "copts": _words(["-fexceptions", "-pthread", *project.flags]),
        "linkopts": _words(["-pthread", *link]),
        "deps": [":header", *_runtime_labels(library, for_lite)],
    }


def _runtime_labels(library: OpSources, for_lite: bool) -> list[str]:
    """Return the libraries of the tree that an op's sources need."""
    if for_lite:
        return []
    if library.portable:
        return [f"@//tensorflow/c:{name}" for name in ("kernels", "ops", "tf_tensor", "tf_tstring")]
    core = ("framework", "lib", "protos_all_cc", "core_cpu_internal")
    return [*(f"@//tensorflow/core:{name}" for name in core), "@//third_party/eigen3"]


def _words(words: Iterable[str]) -> list[str]:
    """Bazel expands `$` in these attributes, and then splits each string as a shell would."""
    return [shlex.quote(word).replace("$", "$$") for word in words]
