"""Explores the trainers, confirms each finding without derail, and writes the page.

Rows that are not named stay as they are. With --check it writes nothing, and fails if an answer has changed.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import page
from trainers import TRAINERS

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
WORK = ROOT / "build/scoreboard"
DERAIL = os.environ.get("DERAIL", ROOT / "build/bin/derail")
VERSIONS = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"


def variables_of(trainer):
    tools = ROOT / ".deps/scoreboard" / trainer.environment / "bin"
    return {**os.environ, "PATH": f"{tools}:{os.environ['PATH']}", "AWS_EC2_METADATA_DISABLED": "true"}


def fresh_copy(name):
    folder = WORK / name / "job"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(HERE / "trainers" / name, folder)
    shutil.copy(HERE / "durable.py", folder)
    if (folder / "prepare.py").exists():
        subprocess.run(["python", "prepare.py"], cwd=folder, env=variables_of(TRAINERS[name]), check=True)
    return folder


def explore(name, run, arguments=""):
    trainer, out = TRAINERS[name], WORK / name / run
    shutil.rmtree(out, ignore_errors=True)
    words = f"explore --network private {trainer.flags()} -- {trainer.command} {arguments}".split()
    command = [DERAIL, words[0], "--out", out, *words[1:]]
    subprocess.run(command, cwd=fresh_copy(name), env=variables_of(trainer))
    (scenario,) = json.loads((out / "report.json").read_text())["scenarios"]
    return {**scenario, "command": shlex.join(["derail", *words])}


def confirm_by_hand(name, scenario):
    """Each kind of finding has to be shown by the trainer's script, in namespaces that end with it."""
    found = sorted(f"{one['fault']} {one['kind']}" for one in page.errors_of(scenario))
    if not found:
        return
    script = ["bash", "-c", 'source "$0"; source by-hand.sh', HERE / "by_hand.sh"]
    shown = subprocess.run(
        ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", *script],
        cwd=fresh_copy(name),
        env={
            **variables_of(TRAINERS[name]),
            "JOB": TRAINERS[name].command,
            "MINIO": str(ROOT / ".deps/minio/bin/minio"),
        },
        text=True,
        stdout=subprocess.PIPE,
    ).stdout.splitlines()
    if sorted(shown) != found:
        raise RuntimeError(f"derail found {found}, and by-hand.sh showed {shown}")


def row_of(name, is_stock_enough):
    trainer = TRAINERS[name]
    packages = trainer.packages.split()
    versions = subprocess.check_output(
        ["python", "-c", VERSIONS, *packages], env=variables_of(trainer), text=True
    )
    stock = explore(name, "stock")
    if not stock["exploration"]["faults"]:
        raise RuntimeError("no fault was tried")
    confirm_by_hand(name, stock)
    runs = {"stock": stock}
    if trainer.mend and not is_stock_enough:
        runs["mended"] = explore(name, "mended", "--mended")
        if runs["mended"]["verdict"] != "pass":
            raise RuntimeError("the mended job does not pass")
    return page.Row(name, trainer, dict(zip(packages, versions.split(), strict=True)), runs)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--environments", action="store_true", help="only name those that the rows need")
    parser.add_argument("names", nargs="*", choices=[[], *TRAINERS])
    options = parser.parse_args()
    names = options.names or [name for name, trainer in TRAINERS.items() if not trainer.takes_hours]
    if options.environments:
        return print(*{TRAINERS[name].environment for name in names})
    problems = []
    for name in names:
        try:
            row = row_of(name, options.check)
        except RuntimeError as error:
            problems.append(f"{name}: {error}")
            continue
        if not options.check:
            page.publish(row)
        elif not page.has_answers_of(row):
            problems.append(f"{name}: the page does not have these answers: {row.answers()}")
    sys.exit("\n".join(problems) or 0)


if __name__ == "__main__":
    main()
