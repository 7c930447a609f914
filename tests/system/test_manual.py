"""Runs the examples of the README and the manual, and follows their links."""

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
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# These are run by .ci/run, tests/package and tests/cluster, or only on a CI service.
RUN_ELSEWHERE = re.compile(
    r"\./dev |pip install |sudo |salloc |sbatch |derail run --nodes |derail report shards"
)


def blocks(language, pages=PAGES):
    return [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in pages
        for number, (kind, text) in enumerate(
            re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
        )
        if kind == language
    ]


@pytest.fixture(autouse=True)
def readers_folder(programs, monkeypatch):
    monkeypatch.setenv(
        "PATH", os.environ["PATH"].replace(":/usr/bin", f":{Path(sys.executable).parent}:/usr/bin")
    )
    shutil.copy(ROOT / "tests/victims/manual_job.py", "train.py")
    Path("examples/plain").mkdir(parents=True)
    shutil.copy(ROOT / "examples/plain/train.py", "examples/plain")
    Path("derail.yaml").write_text(blocks("yaml", PAGES[:1])[0].values[0])


def run_lines(lines):
    script = ""
    for line in lines:
        if not RUN_ELSEWHERE.match(line):
            status = re.search(r"#.*exits with (\d)", line)
            script += f"{line}\n[ $? = {status[1] if status else 0} ] || exit 99\n"
    done = subprocess.run(["bash", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.mark.parametrize(
    "text", [one for one in blocks("sh") if not all(map(RUN_ELSEWHERE.match, one.values[0].splitlines()))]
)
def test_commands(text):
    output = run_lines(text.replace("\\\n", "").splitlines())
    if "examples/plain" in text:
        for line in blocks("", PAGES[:1])[0].values[0].splitlines():
            assert line in output.splitlines()


@pytest.mark.parametrize("text", blocks("yaml"))
def test_scenarios(text, call):
    keys = yaml.safe_load(text)
    if "jobs" in keys:
        steps = [step["run"] for job in keys["jobs"].values() for step in job["steps"] if "run" in step]
        run_lines(steps)
        assert len(list(Path().glob("report/*/report.junit.xml"))) == 2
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], (
                anchor
            )
