"""Hashes, writes and removes files. What is written appears whole or not at all."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def digest(file: Path) -> str:
    """Return a file's SHA-256."""
    hashed = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            hashed.update(block)
    return hashed.hexdigest()


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path beside `target` to write. It becomes `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.part")
    try:
        yield draft
        os.replace(draft, target)
    except OSError as error:
        if str(error.filename) == str(draft):  # a name that means nothing to the user
            error.filename = str(target)
        raise
    finally:
        remove_tree(draft)


def write(target: Path, content: str | bytes) -> None:
    """Write a file whole or not at all. One that already has this content keeps its date."""
    data = content.encode() if isinstance(content, str) else content
    if not (target.is_file() and target.read_bytes() == data):
        with replacing(target) as draft:
            draft.write_bytes(data)


def remove_tree(path: Path) -> None:
    """Remove a file or folder, if it exists, also where Bazel has made folders read-only."""
    if path.is_symlink() or path.is_file():
        path.unlink()
    elif path.exists():
        path.chmod(stat.S_IRWXU)
        for parent, folders, _ in os.walk(path):
            for folder in folders:
                if not os.path.islink(inner := os.path.join(parent, folder)):
                    os.chmod(inner, stat.S_IRWXU)
        shutil.rmtree(path)
