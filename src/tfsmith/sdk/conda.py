"""conda-forge's libtensorflow, for releases whose wheel has no standalone C library."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from tfsmith.host import platforms
from tfsmith.problems import TfsmithError, diagnose
from tfsmith.releases import System, version_key
from tfsmith.sdk import contents
from tfsmith.sdk.kit import FRAMEWORK, Kit, Target
from tfsmith.toolchain import conda

_OWN_HEADERS = ("tensorflow", "tsl", "xla")


class _Record(msgspec.Struct):
    name: str
    version: str
    files: list[str] = []
    extracted_package_dir: str | None = None


def instead_of(version: str, system: System) -> Kit:
    """Return the kit of the same minor release. Raises TfsmithError if conda-forge has none."""
    prefix = _environment(version, system)
    files = sorted(prefix.glob("conda-meta/*.json"))
    records = [msgspec.json.decode(file.read_bytes(), type=_Record) for file in files]
    release = next(record.version for record in records if record.name == "libtensorflow")
    includes = contents.includes(prefix / "include")
    targets = []
    if library := contents.find(prefix / "lib", "tensorflow"):
        targets.append(Target("c", library))
    kit = Kit(
        release=release,
        system=system,
        origin=f"conda-forge's libtensorflow {release}",
        home=prefix,
        includes=tuple(entry for entry in includes if entry.name in _OWN_HEADERS),
        targets=tuple(targets),
        framework=contents.find(prefix / "lib", FRAMEWORK),
        warnings=(diagnose("sdk-from-conda", release=version, found=release),),
    )
    kit = contents.with_dependencies(kit, prefix)
    licences = (*contents.licences(prefix), *_licences_of_dependencies(kit, records))
    return msgspec.structs.replace(kit, licences=licences)


def _environment(version: str, system: System) -> Path:
    major, minor = version_key(version)[:2]
    unavailable = TfsmithError.of("sdk-no-c-library", release=version)
    if major < 2 or system != platforms.current().system:
        raise unavailable
    try:
        return conda.environment([f"libtensorflow {major}.{minor}.* cpu*"])
    except TfsmithError as error:
        if "SolverError" in error.log:
            raise unavailable from None
        raise


def _licences_of_dependencies(kit: Kit, records: list[_Record]) -> Iterator[tuple[str, Path]]:
    bundled = {f"lib/{library.file.resolve().name}" for library in kit.dependencies}
    for record in records:
        if record.extracted_package_dir and bundled.intersection(record.files):
            folder = Path(record.extracted_package_dir, "info/licenses")
            if folder.is_dir():
                yield record.name, folder
