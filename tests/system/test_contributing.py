"""Follows the walk-throughs of CONTRIBUTING.md in a copy of the sources, and compiles what they touch."""

import re
import shutil
import subprocess
from pathlib import Path

FOLDERS = ["core", "inject", "diagnosis", "worker", "checkpoint", "supervisor", "scenarios"]


def test_the_walk_throughs_apply_and_compile(root):
    for folder in FOLDERS:
        shutil.copytree(root / folder, Path("derail", folder))
    touched = []
    blocks = r"^```(cpp|diff)\n(?://|---) (\S+)\n(.*?)^```"
    for language, name, text in re.findall(blocks, (root / "CONTRIBUTING.md").read_text(), re.M | re.S):
        file = Path("derail", name)
        touched.append(file)
        if language == "cpp":
            assert not file.exists()
            file.write_text(text)
        else:
            lines = text.splitlines(keepends=True)
            before = "".join(line[1:] for line in lines if line[0] != "+")
            assert file.read_text().count(before) == 1, f"{name} lacks:\n{before}"
            file.write_text(file.read_text().replace(before, "".join(line[1:] for line in lines)))

    sources = [file for file in touched if file.suffix == ".cc"]
    assert {file.parent.name for file in sources} == {"inject", "process", "spec", "checks", "formats"}
    subprocess.run(["g++", "-std=c++20", "-fsyntax-only", "-Wall", "-Werror", "-I.", *sources], check=True)
