"""Writes the Dockerfile of an image that runs this server: its models, ops and TensorFlow."""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from tfsmith import models, templates
from tfsmith.host import pythons
from tfsmith.installs import Installation, records
from tfsmith.models.check import verdict
from tfsmith.models.libraries import op_libraries
from tfsmith.ops import project
from tfsmith.problems import TfsmithError
from tfsmith.serving import configs, stores
from tfsmith.serving.options import Options
from tfsmith.serving.supervisor import versions

HOME = PurePosixPath("/srv")
BUILT = HOME / "built"
TLS_FILE = "/run/secrets/tls.config"
# These flags are written anew. The others are carried over as they were typed.
_REWRITTEN = ("folder", "--model_base_path", "--model_name", "--name", "--ops", "--host")


def dockerfile(options: Options, install: Installation, typed: Mapping[str, Any]) -> str:
    """Return the Dockerfile. `typed` has the value of each flag that the user gave.

    The models are checked first, as for a start. Raises TfsmithError.
    """
    image = _Image()
    requirements = _op_packages(options, install)
    serve = ["tfsmith", "serve", *_model_arguments(image, options, typed)]
    serve += _op_arguments(image, options.ops)
    if install.standalone and install.cc:
        folder = install.cc.parent
        build = folder.parent if folder.name == "lib" else folder  # its manifest is there
        serve.append(f"--runtime={image.add(build, 'libtensorflow')}")
    else:
        requirements.insert(0, f"{install.distribution}=={install.version}")
    serve += [*_other_arguments(image, typed), "--host=0.0.0.0"]

    texts = [str(source.path) for source in options.sources] + list(map(str, typed.values()))
    urls = [text for text in (*texts, *options.reload_roots) if re.match(r"(s3|gs)://", text)]
    extras = ",".join(["serve", *sorted(set(map(stores.extra_for, urls)))])
    pip = ["pip", "install", "--no-cache-dir", f"/src/tfsmith[{extras}]", *requirements]
    ports = [port for port in (options.grpc.port, options.rest.port) if port]
    run = ["docker", "run", *(f"--publish=127.0.0.1:{port}:{port}" for port in ports)]
    if (secret := typed.get("--ssl_config_file")) and not stores.is_url(secret):
        run.append(f"--volume={_plain(configs.location(secret))}:{TLS_FILE}:ro")
    contexts = {"tfsmith": _own_source(), **image.contexts}
    named = (f"--build-context={name}={folder}" for name, folder in contexts.items())
    return templates.render(
        Path(__file__).with_name("Dockerfile.j2"),
        build=["docker", "build", *named, "--tag=model-server", "."],
        run=[*run, "model-server"],
        python=_python(install),
        install=_words(pip),
        sources=image.sources,
        compiles=list(map(_words, image.compiles)),
        built=BUILT,
        home=HOME,
        files=image.files,
        ports=ports,
        entrypoint=_words(serve),
    )


class _Image:
    """What is copied and compiled. `contexts` are the folders outside the current one."""

    def __init__(self) -> None:
        self.contexts: dict[str, str] = {}
        self.files: list[str] = []
        self.sources: list[str] = []
        self.compiles: list[list[str]] = []

    def add(self, path: Path, target: str) -> str:
        """Copy a file or folder into the image, and return where it is there."""
        self.files.append(self.copy(path, HOME / target))
        return str(HOME / target)

    def copy(self, path: Path, target: PurePosixPath) -> str:
        """Return the arguments of a COPY."""
        path, here = path.resolve(), Path.cwd().resolve()
        if path.is_relative_to(here):
            return _words([_plain(f"./{path.relative_to(here)}"), _plain(target)])
        name = f"input{len(self.contexts) + 1}"
        self.contexts[name] = _plain(path if path.is_dir() else path.parent)
        inside = "." if path.is_dir() else f"./{path.name}"
        return f"--from={name} {_words([_plain(inside), _plain(target)])}"


def _model_arguments(image: _Image, options: Options, typed: Mapping[str, Any]) -> list[str]:
    if options.config_file:
        # The file names each model's folder, so the image has them where it says.
        for text in configs.base_paths(options.config_file):
            if isinstance(path := configs.location(text), Path) and path.exists():
                image.add(path, text.removeprefix("file://"))
        return []
    (source,) = options.sources
    where = str(source.path)
    if isinstance(source.path, Path) and source.path.exists():
        where = image.add(source.path, f"models/{source.path.resolve().name}")
    if typed.get("folder"):
        return [where, f"--name={source.name}"]
    return [f"--model_base_path={where}", f"--model_name={source.name}"]


def _op_arguments(image: _Image, paths: Sequence[Path]) -> list[str]:
    given = op_libraries.classify(paths)
    ready = enumerate((*given.libraries, *given.wheels, *given.folders), 1)
    arguments = [f"--ops={image.add(path, f'ops/{n}/{path.name}')}" for n, path in ready]
    for number, group in enumerate(given.sources, 1):
        projects = project.read_all(group)
        inputs = [*group, *(path for one in projects for path in (*one.sources, *one.includes))]
        root = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in inputs]))
        there = PurePosixPath("/src/ops", str(number))
        image.sources.append(image.copy(root, there))
        outputs = [BUILT / str(number) / f"{one.name}.so" for one in projects]
        output = outputs[0] if len(outputs) == 1 else outputs[0].parent
        names = [str(there / path.relative_to(root)) for path in group]
        image.compiles.append(["tfsmith", "op", "build", *names, "-o", str(output)])
        arguments += [f"--ops={library}" for library in outputs]
    return arguments


def _other_arguments(image: _Image, typed: Mapping[str, Any]) -> Iterable[str]:
    for flag, value in typed.items():
        if flag in _REWRITTEN:
            continue
        is_file = flag.endswith("_file") and isinstance(configs.location(value), Path)
        if is_file and flag == "--ssl_config_file":  # a private key must stay out of an image
            value = TLS_FILE
        elif is_file and os.path.exists(file := configs.location(value)):
            value = image.add(Path(file), f"config/{flag.removeprefix('--')}")
        if value is True and "_" not in flag:
            yield flag
        else:
            several = value if isinstance(value, tuple) else [value]
            yield from (f"{flag}={str(v).lower() if isinstance(v, bool) else v}" for v in several)


def _op_packages(options: Options, install: Installation) -> list[str]:
    """Return the installed packages whose op libraries the models need, as requirements."""
    folders: list[Path] = []
    for source in (source for source in options.sources if isinstance(source.path, Path)):
        count = None if source.specific else source.latest
        folders += list(versions.folders(source).values())[:count]
    if not folders:
        return []
    for folder in folders:
        models.require_saved_model(folder)
    report = verdict.check(folders, install, options.ops, tags=options.runtime.tags)
    if report.diagnoses:
        raise TfsmithError(*report.diagnoses)
    given = op_libraries.resolve(options.ops, install)
    installed = set(report.libraries) - {*given.named, *given.found}
    return sorted({_requirement_for(library) for library in installed})


def _requirement_for(library: Path) -> str:
    for folder in library.parents:
        for name, package in records.packages_in([folder]).items():
            distribution = metadata.PathDistribution(package.record)
            owns = str(library.relative_to(folder)) in map(str, distribution.files or ())
            if owns and not distribution.read_text("direct_url.json"):
                return f"{name}=={package.version}"
    reason = f"the model needs {library}, which is not from a package that pip can download"
    raise TfsmithError.of("dockerfile-impossible", fix="give its wheel with --ops", reason=reason)


def _python(install: Installation) -> str:
    """TensorFlow's own Python is the one for which its release is known to have a wheel."""
    found = install.python and pythons.describe(install.python)
    usable = found and tuple(map(int, found.minor.split("."))) >= (3, 10)
    return found.minor if found and usable else "{}.{}".format(*sys.version_info)


def _own_source() -> str:
    """Return the clone that tfsmith was installed from, or else a name for the user to fill in."""
    origin = json.loads(metadata.distribution("tfsmith").read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    is_clone = url.scheme == "file" and Path(unquote(url.path), "pyproject.toml").is_file()
    return _plain(unquote(url.path)) if is_clone else "PATH/TO/YOUR/CLONE/OF/tfsmith"


def _plain(path: object) -> str:
    """COPY expands variables and wildcards even between quotes, so these cannot be copied."""
    if found := re.search(r"""[$*?["'\\\x00-\x1f\ud800-\udfff]""", str(path)):
        reason = f"the path {str(path)!r} has {found[0]!r}, which Docker would not take as text"
        raise TfsmithError.of("dockerfile-impossible", reason=reason)
    return str(path)


def _words(words: Sequence[str]) -> str:
    """Return a command in the JSON form, which no shell reads."""
    return f"[{', '.join(map(templates.string, words))}]"
