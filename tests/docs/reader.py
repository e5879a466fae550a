"""Follows a page as its reader would, and fails where the page is wrong."""

import json
import shlex
import sys
from pathlib import Path

import msgspec
from docs.terminal import Terminal, first_missing

from docs import invocations, pages, props

# A plan of an example must not reach the hosts that the example names.
WITHOUT_NETWORK = """
import sys
from tfsmith.cli.main import main
sys.addaudithook(lambda name, _: name == "socket.getaddrinfo" and sys.exit("it needs a network"))
main()
"""


def follow(text, folder, slow=False):
    """Carry out each block of a page in turn. Without `slow`, the slow ones are only planned."""
    with Terminal(folder) as terminal:
        reader = Reader(terminal)
        for block in pages.blocks(text):
            try:
                reader.take(block, slow)
            except AssertionError as error:
                raise AssertionError(f"line {block.line}: {error}") from None


class Reader:
    def __init__(self, terminal):
        self.terminal, self.output = terminal, ""

    def take(self, block, slow):
        settings = msgspec.toml.decode(block.text) if block.language == "toml" else {}
        if block.language == "json":
            json.loads(block.text)
        if "not run" in block.markers or ("slow" in block.markers and not slow):
            self.plan(block)
        elif "file" in block.markers:
            self.write(block.markers["file"], block.text)
        elif block.language == "given":
            for name in block.text.split():
                props.PROPS[name](self.terminal.home / name.removeprefix("~/"))
        elif block.language in ("sh", "console", "run"):
            builds = [each for each in invocations.of(block) if each[:1] in (["build"], ["test"])]
            assert "slow" in block.markers or not builds, "mark a build `slow` or `not run: REASON`"
            *earlier, last = pages.commands(block)
            for command in earlier:
                self.run(command, 0, "varies" in block.markers)
            self.run(last, int(block.markers.get("exit", 0)), "varies" in block.markers)
        elif block.language == "python":
            self.run(pages.Command("python -", block.text.splitlines(), []))
        elif block.language == "text":
            self.compare(block.text.splitlines(), "varies" in block.markers)
        elif block.language == "toml":
            self.try_settings(settings.get("tool", {}).get("tfsmith", settings))
        else:
            assert block.language == "json", "mark this block `file: NAME` or `not run: REASON`"

    def write(self, name, text):
        path = Path(self.terminal.env["PWD"], name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    def run(self, command, status=0, varies=False):
        if command.text.endswith(" &"):
            self.output = self.terminal.background(command.text[:-2], command.shown, varies)
        else:
            found, self.output = self.terminal.run(command.text, command.typed)
            assert found == status, f"`{command.text}` exits {found}:\n{self.output[-6000:]}"
        self.compare(command.shown, varies)

    def compare(self, shown, varies):
        missing = first_missing(shown, self.output, varies)
        assert missing is None, (
            f"the page shows\n{missing}\nbut the output is\n{self.output[-9000:]}"
        )

    def plan(self, block):
        for arguments in invocations.of(block):
            if plan := invocations.as_plan(arguments):
                if plan[1].startswith("~/tensorflow"):
                    props.tensorflow(self.terminal.home / "tensorflow")
                self.run_plan(plan)

    def run_plan(self, arguments, before=""):
        command = shlex.join([sys.executable, "-c", WITHOUT_NETWORK, *arguments])
        status, output = self.terminal.run(f"({before}{command})")
        assert status == 0, f"`tfsmith {shlex.join(arguments)}` exits {status}:\n{output}"

    def try_settings(self, settings):
        if "build" in settings:
            folder = self.terminal.folder
            self.write(folder / "tfsmith.toml", msgspec.toml.encode(settings).decode())
            self.run_plan(["plan", "2.14.1"], f"cd {shlex.quote(str(folder))} && ")
