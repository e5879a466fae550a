"""Tells the project's files from TensorFlow's and the system's."""

import os
from pathlib import Path

from tfsmith import cache
from tfsmith.ops.build.commands import Commands


class Ownership:
    """Called with a file that a compiler named, it says whether that is the project's."""

    def __init__(self, commands: Commands) -> None:
        project = commands.settings.project
        self.root = project.root
        own = {project.root, *project.includes, *(source.parent for source in project.sources)}
        outside = (*commands.settings.system_includes, Path("/usr/include"))
        # The deepest folder decides, since an environment can lie in the project, or around it.
        marks = {**dict.fromkeys((*outside, cache.root()), False), **dict.fromkeys(own, True)}
        self.marks = sorted(
            ((os.path.join(at, ""), mine) for at, mine in marks.items()), reverse=True
        )

    def __call__(self, file: str) -> bool:
        file = os.path.normpath(os.path.join(self.root, file))
        return next((mine for folder, mine in self.marks if file.startswith(folder)), False)
