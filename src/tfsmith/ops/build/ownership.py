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
        folders = {*own, *outside, cache.root()}
        self.prefixes = [(os.path.join(folder, ""), folder in own) for folder in folders]
        # The deepest folder decides, since an environment can lie in the project, or around it.
        self.prefixes.sort(reverse=True)

    def __call__(self, file: str) -> bool:
        file = os.path.normpath(os.path.join(self.root, file))
        for prefix, is_own in self.prefixes:
            if file.startswith(prefix):
                return is_own
        return False
