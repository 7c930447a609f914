"""Runs the examples of the README and the manual, and follows their links.

A line of a `sh` block has to exit with 0, unless its comment says "exits with N". A `text` block is output
of the `sh` block before it, in which "..." stands for what is left out. A `diff` block edits train.py.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
TUTORIAL = ROOT / "docs/tutorial.md"
STATE = ROOT / "docs/state.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
# These show their output, and are followed from top to bottom. The blocks of other pages each stand alone.
WALK_THROUGHS = [README, TUTORIAL, STATE]

# These are run by .ci/run, tests/package and tests/cluster, or only on a CI service.
RUN_ELSEWHERE = re.compile(
    r"\./dev |pip install |sudo |salloc |sbatch |derail run --nodes |derail report shards"
)


def fenced_blocks(page):
    """The language and the text of each."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)


def blocks(language, pages=PAGES):
    return [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in pages
        for number, (kind, text) in enumerate(fenced_blocks(page))
        if kind == language
    ]


@pytest.fixture(autouse=True)
def readers_folder(programs, monkeypatch):
    monkeypatch.setenv(
        "PATH", os.environ["PATH"].replace(":/usr/bin", f":{Path(sys.executable).parent}:/usr/bin")
    )
    shutil.copy(ROOT / "tests/victims/manual_job.py", "train.py")
    for example in ("examples/forgetful", "examples/plain", "examples/tutorial"):
        Path(example).mkdir(parents=True)
        shutil.copy(ROOT / example / "train.py", example)
    Path("derail.yaml").write_text(blocks("yaml", [ROOT / "docs/scenarios.md"])[0].values[0])


def run_lines(lines):
    script = ""
    for line in lines:
        if not RUN_ELSEWHERE.match(line):
            status = re.search(r"#.*exits with (\d)", line)
            script += f"{line}\n[ $? = {status[1] if status else 0} ] || exit 99\n"
    done = subprocess.run(["bash", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


def without_counts(text):
    """Times vary with the machine, and the number of writes in a save with the version of NumPy."""
    return re.sub(r"([ wX])\1+", r"\1", re.sub(r"\d+", "N", text))


def assert_printed(excerpt, output):
    """The excerpt's lines are in the output, in order."""
    printed = iter(without_counts(output).splitlines())
    for line in without_counts(excerpt).splitlines():
        if line != "...":
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert any(re.fullmatch(pattern, one) for one in printed), f"{line}\nis not in:\n{output}"


def apply_diff(diff, file):
    lines = diff.splitlines(keepends=True)
    before = "".join(line[1:] for line in lines if line[0] != "+")
    after = "".join(line[1:] for line in lines if line[0] != "-")
    assert file.read_text().count(before) == 1, before
    file.write_text(file.read_text().replace(before, after))


def follow(page):
    """Does what the page tells its reader to do, and returns the start of each verdict that derail prints."""
    verdicts = []
    output = ""
    for language, text in fenced_blocks(page):
        if language == "sh":
            *printed, directory = run_lines([*text.splitlines(), "pwd"]).splitlines()
            os.chdir(directory)
            output = "\n".join(printed)
            verdicts += re.findall(r"^(PASS|FAIL|INCONCLUSIVE) [\w-]+: (?:([\w-]+):)?", output, re.M)
        elif language == "text":
            assert_printed(text, output)
        elif language != "c":
            assert language == "diff"
            apply_diff(text, Path("train.py"))
    return [" ".join(verdict).strip() for verdict in verdicts]


def test_the_readme_finds_the_torn_save():
    assert follow(README) == ["FAIL resume-failed"]


def test_the_page_on_lost_state_names_it():
    assert follow(STATE) == ["FAIL diverged"]


def test_the_tutorial_goes_from_its_findings_to_a_pass():
    assert follow(TUTORIAL) == [
        "FAIL diverged",
        "FAIL resume-failed",  # The replay.
        "PASS",
        "FAIL resume-failed",  # The power loss.
        "PASS",
        "PASS",  # The scenario that `init` wrote.
    ]


@pytest.mark.parametrize(
    "text",
    [
        one
        for one in blocks("sh", [page for page in PAGES if page not in WALK_THROUGHS])
        if not all(map(RUN_ELSEWHERE.match, one.values[0].splitlines()))
    ],
)
def test_commands(text):
    run_lines(text.replace("\\\n", "").splitlines())


@pytest.mark.parametrize("text", blocks("yaml"))
def test_scenarios(text, call):
    keys = yaml.safe_load(text)
    if "jobs" in keys:
        inputs = keys["jobs"]["recovery"]["steps"][-1]["with"]
        assert inputs.keys() <= yaml.safe_load((ROOT / "action.yml").read_text())["inputs"].keys()
        assert "PASS" in run_lines([f"derail {inputs['args']}"])
        return
    # A fragment is checked as a part of a whole file, and a whole one is run.
    whole = {"roles": {"worker": {"count": 4, "command": ["derail-trainer"]}}, **keys}
    Path("example.json").write_text(json.dumps(whole))
    Draft7Validator(json.loads(call(0, "schema"))).validate(whole)
    call(0, "run" if "roles" in keys else "validate", "example.json")


@pytest.mark.parametrize("text", blocks("python"))
def test_python(text, call):
    if "def test_" in text:
        Path("test_example.py").write_text(text)
        assert f"{text.count('def test_')} passed" in run_lines(["pytest test_example.py"])
    else:
        Path("example.py").write_text(
            f"import numpy\nstep, loss, array = 1, 0.5, numpy.ones(2, 'f4')\n{text}"
        )
        call(0, "launch", "-n", "2", "--", "python3", "example.py")


# tests/integration/testing/package_test.cc runs those of the testing guide.
def test_the_libraries_examples_compile():
    body = "".join(f"{{\n{one.values[0]}}}\n" for one in blocks("cpp", [ROOT / "docs/libraries.md"]))
    assert "all_reduce" in body
    Path("derail").symlink_to(ROOT)
    Path("example.cc").write_text(
        '#include <random>\n#include "derail/checkpoint/store.h"\n#include "derail/worker/worker.h"\n'
        "std::vector<float> gradients, weights;\nint64_t steps, rows, columns, updates;\n"
        "std::mt19937 generator;\nfloat compute_gradients(std::vector<float>&);\n"
        f"void apply(std::vector<float>&);\nvoid example() {{\n{body}}}\n"
    )
    run_lines(["g++ -std=c++20 -fsyntax-only -I. example.cc"])


def links_of(page):
    """The file and the anchor of each link that stays within the repository."""
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose)
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in links]


def anchors_of(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", sorted({*PAGES, *ROOT.glob("*.md")}), ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {target for target, _ in links_of(README)} == {README}
