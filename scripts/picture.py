"""Draws docs/terminal.svg, the README's picture, by running its commands on a terminal.

Run it on an idle machine, as one of them is a benchmark.
"""

import io
import os
import pty
import re
import shlex
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

PICTURE = Path(__file__).parents[1] / "docs/terminal.svg"
COLUMNS = 100
LOG = "$ git checkout v1.12.0\nERROR: /src/WORKSPACE:3:1: name 'http_archive' is not defined\n"
# Each command, and the lines of its output that are shown.
SCENES = {
    "plan 1.12 --platform centos7": r"TensorFlow|  (python|compiler|bazel) ",
    "explain build.log": r".",
    "op build zero_out --tf 2.22": r"  ok Compile|Built",
    "bench --tf 1.15 --tf 2.22 --workload matmul": r"matmul|.*(GFLOP/s|█)|  \[2\] .* (is|than) ",
}
HUES = ["1f2430", "ff7b72", "7ee787", "e3b341", "79c0ff", "d2a8ff", "76e3ea", "e6edf3"]
RGB = [tuple(bytes.fromhex(hue)) for hue in HUES]
# rich's own frame fetches a font, which GitHub does not allow a picture to do.
FRAME = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{
  font-family: "DejaVu Sans Mono", Menlo, Consolas, monospace;
  font-size: {char_height}px;
}}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{matrix}</g>
</svg>
"""


def run(command, folder):
    """Return the lines that a command leaves on a terminal, with their colours."""
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "COLUMNS": str(COLUMNS), "NO_COLOR": ""}
    argv = [sys.executable, "-m", "tfsmith", *shlex.split(command)]
    child = subprocess.Popen(argv, cwd=folder, env=env, stdout=theirs, stderr=theirs)
    os.close(theirs)
    output = b""
    with suppress(OSError):  # how Linux ends a terminal's output
        while chunk := os.read(ours, 1 << 16):
            output += chunk
    os.close(ours)
    text = output.decode().replace(folder, "~").replace("\r\n", "\n")
    if child.wait():
        sys.exit(f"tfsmith {command} failed:\n{text}")
    return Text.from_ansi(re.sub(r"\x1b\[\?25[hl]", "", text)).split()


def draw():
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "build.log").write_text(LOG)
        run("op new zero_out", folder)
        for number, (command, shown) in enumerate(SCENES.items()):
            prompt = "\n" * bool(number) + "$ "
            console.print(Text.assemble((prompt, "green"), (f"tfsmith {command}", "bold cyan")))
            lines = [line for line in run(command, folder) if re.match(shown, line.plain)]
            if not lines or any(str(Path.home()) in line.plain for line in lines):
                sys.exit(f"tfsmith {command} shows nothing, or a path of this machine")
            for line in lines:
                console.print(line)
    theme = TerminalTheme(RGB[0], RGB[-1], RGB)
    return console.export_svg(title="", theme=theme, code_format=FRAME, unique_id="t")


if __name__ == "__main__":
    PICTURE.write_text(draw(), encoding="utf-8")
