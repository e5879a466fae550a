"""Finds the file of a model, and recognises the formats that hold no graph."""

from pathlib import Path

from tfsmith.models.formats import tflite
from tfsmith.problems import TfsmithError

GRAPH_NAMES = ("saved_model.pb", "saved_model.pbtxt")  # in the order that TensorFlow tries them
_EXPORT = "load it in Keras, and call model.export(FOLDER)"
_KERAS, _HDF5 = ("a Keras archive", _EXPORT), ("a Keras HDF5 file", _EXPORT)
_LITE = ("a TensorFlow Lite model", "give the SavedModel that it was converted from")
_ARCHIVE = ("an archive", "unpack it, and give the folder")
_BY_SUFFIX = {
    ".keras": _KERAS,
    ".h5": _HDF5,
    ".hdf5": _HDF5,
    ".tflite": _LITE,
    ".cpb": ("a chunked SavedModel", "save it again without experimental_image_format"),
    ".zip": _ARCHIVE,
    ".gz": _ARCHIVE,
}
_MODEL_SUFFIXES = (".keras", ".h5", ".hdf5", ".tflite")


def locate(path: Path) -> Path:
    """Return the file that a path means. Of numbered versions, that is the highest one's.

    A folder with no SavedModel stands for its one Keras or Lite file. Raises TfsmithError.
    """
    if path.is_file():
        return path
    if not path.is_dir():
        raise TfsmithError.of("model-not-found", path=path)
    numbered = [inner for inner in path.iterdir() if inner.name.isdecimal() and inner.is_dir()]
    folders = (path, *sorted(numbered, key=lambda inner: int(inner.name), reverse=True))
    for folder in folders:
        for name in (*GRAPH_NAMES, "saved_model.cpb"):
            if (folder / name).is_file():
                return folder / name
    others = [
        file
        for folder in folders[:2]
        for file in sorted(folder.iterdir())
        if file.suffix.lower() in _MODEL_SUFFIXES and file.is_file()
    ]
    if len(others) == 1:
        return others[0]
    near = sorted({*path.glob("*.pb"), *path.glob("*.pbtxt"), *path.glob("*/saved_model.pb")})
    evidence = [f"did you mean {file}?" for file in (near + others)[:5]]
    raise TfsmithError.of("model-not-found", evidence, path=path)


def is_lite(file: Path) -> bool:
    """Return whether a file is a TensorFlow Lite model, or has the name of one."""
    return file.suffix.lower() == ".tflite" or tflite.is_model(file)


def refuse_other_formats(file: Path) -> None:
    """Raise TfsmithError if a file's name or its first bytes show that it holds no graph."""
    if known := _BY_SUFFIX.get(file.suffix.lower()) or _by_content(file):
        raise TfsmithError.of("model-format-unsupported", fix=known[1], path=file, what=known[0])


def _by_content(file: Path) -> tuple[str, str] | None:
    with file.open("rb") as stream:
        start = stream.read(64)
    if start.startswith(b"\x89HDF"):
        return _HDF5
    if start.startswith(b"PK\3\4"):
        return _KERAS if b"metadata.json" in start else _ARCHIVE
    return _LITE if tflite.is_model(file) else None
