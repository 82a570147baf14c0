"""The walk-through's listings are what its commands print."""

import os
import re
import subprocess

from support import ROOT


def test_the_listings_are_true(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | {"PATH": f"{ROOT / 'build/bin'}:{os.environ['PATH']}"}
    blocks = re.findall(
        r"```(\w+)\n(.*?)```", (ROOT / "docs/walkthrough.md").read_text(), re.DOTALL
    )
    assert len(blocks) > 10
    for language, text in blocks:
        if language == "sh":
            printed = subprocess.check_output(
                ["bash", "-ec", text], cwd=tmp_path, env=environment, text=True
            )
            lines = (" ".join(line.split()) for line in printed.splitlines())
            continue
        # Each line of a listing is a later one of the output. "..." stands for any text.
        for line in text.splitlines():
            pattern = re.escape(" ".join(line.split())).replace(re.escape("..."), ".*")
            assert pattern == ".*" or any(re.fullmatch(pattern, each) for each in lines), line
