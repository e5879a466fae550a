"""The options that `plan`, `build` and `test` share, as the keyword arguments of the library."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, cast

import click
import msgspec

from tfsmith import settings
from tfsmith.cli import values
from tfsmith.cli.options import F, json_option, typed
from tfsmith.host import cpus
from tfsmith.source.job import WITH_MANIFEST
from tfsmith.source.request import TARGETS
from tfsmith.source.request.options import BuildOptions, split

# An empty value, as in --compiler "", undoes these options' setting and variable.
CLEARABLE = re.compile(
    r"--(patch|python|bazel|compiler|cuda-arch|cuda-version|with|without|debug-in|jobs|distdir)"
)


class Defaults(msgspec.Struct, frozen=True, rename="kebab"):
    """The `build` table of the settings file. Each key is the default of the flag of its name."""

    target: str | None = None
    origin: Literal["upstream", "debian"] | None = msgspec.field(default=None, name="from")
    mirror: str | None = None
    patch: list[str] | None = None
    python: str | None = None
    bazel: str | None = None
    compiler: str | None = None
    cpu: str | None = None
    mkl: bool | None = None
    cuda: bool | None = None
    cuda_arch: list[str] | None = None
    cuda_version: str | None = None
    enable: list[str] | None = msgspec.field(default=None, name="with")
    disable: list[str] | None = msgspec.field(default=None, name="without")
    debug: bool | None = None
    debug_in: list[str] | None = None
    jobs: int | None = None
    remote_cache: str | None = None
    remote_executor: str | None = None
    remote_upload: bool | None = None
    distdir: list[str] | None = None


class Lines(click.types.StringParamType):
    """Text, of which an environment variable holds one value on each line."""

    def split_envvar_value(self, rv: str) -> list[str]:
        return [line for line in rv.splitlines() if line.strip()]


class BuildCommand(click.Command):
    """Takes defaults from the settings file, and keeps what follows `--` for Bazel."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["bazel_args"] = tuple(args[end + 1 :])
        if not ctx.resilient_parsing and (file := settings.find(Path.cwd())):
            defaults = msgspec.structs.asdict(settings.read(file, "build", Defaults))
            ctx.default_map = {name: value for name, value in defaults.items() if value is not None}
        words, cleared = _without_empty_values(args[:end])
        rest = super().parse_args(ctx, words)
        for parameter in self.params:
            name = str(parameter.name)
            given = ctx.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
            if cleared.intersection(parameter.opts) and not given:
                ctx.params[name] = () if parameter.multiple else None
        return rest


def _without_empty_values(args: list[str]) -> tuple[list[str], set[str]]:
    """Returns the other words, and the options that were given an empty value."""
    words: list[str] = []
    cleared = set()
    for word in args:
        if not word and words and CLEARABLE.fullmatch(words[-1]):
            cleared.add(words.pop())
        elif word.endswith("=") and CLEARABLE.fullmatch(word[:-1]):
            cleared.add(word[:-1])
        else:
            words.append(word)
    return words, cleared


def _option(*names: str, **details: Any) -> Callable[[F], F]:
    variable = "TFSMITH_" + names[0].partition("/")[0].removeprefix("--").upper().replace("-", "_")
    return click.option(*names, envvar=variable, **details)


target_option = _option(
    "--target",
    default="wheel",
    type=values.Text(lambda: TARGETS),
    metavar="T",
    help="What to build: wheel (default), clib, cclib, lite or a Bazel //label.",
)
for_option = click.option(
    "--for",
    "models",
    multiple=True,
    type=values.PATH,
    metavar="MODEL",
    help="Build only the kernels that this model uses: a .tflite file for lite, a SavedModel or a"
    " frozen graph for clib. Repeat it for several.",
)
link_ops_option = click.option(
    "--ops",
    multiple=True,
    type=values.PATH,
    metavar="PATH",
    help="Custom ops. Give sources, a folder or a project to link into a lite or clib library."
    " Repeat it for several.",
)
offline_option = click.option(
    "--offline",
    type=values.PATH,
    metavar="BUNDLE",
    help="Use no network: take the tools and dependencies from what --prefetch wrote.",
)
_SOURCE = (
    _option(
        "--from",
        "origin",
        type=click.Choice(["upstream", "debian"], case_sensitive=False),
        default="upstream",
        help="Where the inputs come from. With debian, no access to GitHub or Google is needed.",
    ),
    click.option("--ref", metavar="REF", help="Build this branch, tag or commit."),
    click.option("--sha256", metavar="HASH", help="The hash that the source archive must have."),
    click.option(
        "--patch",
        multiple=True,
        type=values.PATH,
        metavar="FILE",
        help="Apply this diff to a copy of the source.",
    ),
)
_TOOLS = (
    _option(
        "--python",
        type=values.PATH_TEXT,
        metavar="P",
        help="An interpreter, an environment's folder or a version. Default: the active"
        " environment, if the release takes it.",
    ),
    _option(
        "--bazel",
        metavar="VERSION",
        help="Use this version of Bazel, which the release must accept.",
    ),
    _option(
        "--compiler",
        type=values.PATH_TEXT,
        metavar="C",
        help="The path of a gcc or clang, or a version to install, such as gcc=12.",
    ),
)
_RESULT = (
    _option(
        "--cpu",
        type=values.Text(lambda: cpus.LEVELS),
        metavar="LEVEL",
        help="The CPU to build for: noavx, avx, avx2, avx512, native or its name. Default: that of"
        " the stock binary.",
    ),
    _option("--mkl/--no-mkl", default=False, help="Short for --with mkl."),
    _option("--cuda/--no-cuda", default=False, help="Build for NVIDIA GPUs."),
    _option(
        "--cuda-arch",
        multiple=True,
        metavar="ARCH",
        help="GPUs to compile for, such as 8.6 or 8.0,9.0. Default: those present.",
    ),
    _option(
        "--cuda-version",
        metavar="VERSION",
        help="The CUDA to build with, such as 12.8. Default: the release's own, or what the GPUs"
        " need.",
    ),
    _option(
        "--with",
        "enable",
        multiple=True,
        metavar="FEATURE",
        help="Turn on a feature; `plan` lists them.",
    ),
    _option("--without", "disable", multiple=True, metavar="FEATURE", help="Turn off a feature."),
    _option(
        "--debug/--no-debug", default=False, help="Compile the --debug-in folders with symbols."
    ),
    _option(
        "--debug-in",
        multiple=True,
        metavar="FOLDER",
        help="A source folder to compile with debug symbols. Default: the core of the runtime.",
    ),
)
_SURROUNDINGS = (
    _option(
        "--jobs",
        "-j",
        type=click.IntRange(1),
        metavar="N",
        help="Run N compilers at once. Default: as many as the cores and memory allow.",
    ),
    _option(
        "--remote-cache",
        metavar="URL",
        help="Share compiled objects through this Bazel cache.",
    ),
    _option(
        "--remote-executor",
        metavar="URL",
        help="Compile on this Remote Execution service.",
    ),
    _option(
        "--remote-header",
        multiple=True,
        type=Lines(),
        metavar="NAME=VALUE",
        help="Send this header to the cache and executor. Put a token in TFSMITH_REMOTE_HEADER.",
    ),
    _option(
        "--remote-upload/--no-remote-upload",
        default=True,
        help="Store what is compiled here in the remote cache (default), or only read it.",
    ),
    _option(
        "--mirror",
        metavar="URL",
        help="Download each file from URL/HOST/PATH. With --from debian, URL is a Debian mirror.",
    ),
    _option(
        "--distdir",
        multiple=True,
        type=values.Location("dir", exists=True, file_okay=False),
        metavar="DIR",
        help="Take pinned archives from this folder, and do not download them.",
    ),
)
_LIBRARY_NAMES = {"patch": "patches", "distdir": "distdirs", "remote_header": "remote_headers"}
_DEFAULTS = {"target": "wheel", "origin": "upstream", "remote_upload": True}
_OPTIONS = (*_SOURCE, *_TOOLS, *_RESULT, *_SURROUNDINGS, json_option)


def build_options(command: F) -> F:
    """Add the shared options to a command."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def library_options(options: dict[str, Any]) -> BuildOptions:
    """Return those of a command's options that were set, under the library's names for them.

    With `--manifest`, a setting or a variable counts only if the manifest leaves that open.
    """
    context = click.get_current_context()
    enable, disable = _features(options)
    merged = options | {"enable": enable, "disable": disable}
    merged["bazel_args"] = context.meta["bazel_args"]
    chosen = {}
    for name, value in merged.items():
        key = _LIBRARY_NAMES.get(name, name)
        by_shorthand = name in ("enable", "disable") and typed("mkl")
        by_hand = typed(name) or by_shorthand or name == "bazel_args"
        if options.get("manifest") and not by_hand and key not in WITH_MANIFEST:
            continue
        differs = value != _DEFAULTS[name] if name in _DEFAULTS else bool(value)
        if name != "mkl" and (typed(name) or differs):
            chosen[key] = value
    return cast(BuildOptions, chosen)


def _features(options: dict[str, Any]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns the features to turn on and off. What was typed undoes what a setting says."""
    on = [(name, typed("enable")) for name in split(options["enable"])]
    on += [("mkl", typed("mkl"))] if options["mkl"] else []
    off = [(name, typed("disable")) for name in split(options["disable"])]

    def kept(names: list[tuple[str, bool]], undone: set[str]) -> tuple[str, ...]:
        return tuple(name for name, by_hand in names if by_hand or name.lower() not in undone)

    typed_on = {name.lower() for name, by_hand in on if by_hand}
    typed_off = {name.lower() for name, by_hand in off if by_hand}
    typed_off |= {"mkl"} if typed("mkl") and not options["mkl"] else set()
    if "mkl" in typed_off and options["origin"] == "debian":  # where it is on by default
        off.append(("mkl", True))
    return kept(on, typed_off), kept(off, typed_on)
