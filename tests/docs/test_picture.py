import re
import runpy
from xml.etree import ElementTree

import pytest

from docs import invocations, pages


def drawn():
    return runpy.run_path(str(pages.ROOT / "scripts/picture.py"))["draw"]()


@pytest.mark.parametrize(
    "picture",
    [lambda: pages.read("docs/terminal.svg"), pytest.param(drawn, marks=pytest.mark.slow)],
    ids=["kept", "drawn"],
)
def test_the_picture_shows_real_commands_and_needs_nothing_from_outside(picture):
    svg = picture()
    assert not re.search(r"url\((?!#)|href|@import|/(home|root|tmp)/", svg)
    texts = ElementTree.fromstring(svg).iterfind(".//{*}text")
    shown = "\n".join(each.text.replace("\xa0", " ") for each in texts)
    commands = re.findall(r"^tfsmith (.*)", shown, re.M)
    assert len(commands) == 4
    for command in commands:
        invocations.parse(command.split())
