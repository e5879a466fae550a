"""Models for `build --for`, exported once by TensorFlow 2.14.1 into the cache."""

from pathlib import Path

from tfsmith import cache, disk, process
from tfsmith.toolchain import tensorflows

SCRIPT = Path(__file__).with_name("export_script.py")


def folder(group):
    """Return the folder of a group of models: `small`, or for benchmarks `large` or `kernels`."""

    def make(made):
        python = tensorflows.provision("2.14.1").path
        process.run([python, SCRIPT, group], cwd=made).check(f"exporting the {group} models")

    return cache.obtain("models", f"{group}-{disk.digest(SCRIPT)[:8]}", make)
