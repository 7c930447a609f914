"""Runs the derail program and reads its report."""

import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from derail._worker import Error

PathLike = str | os.PathLike[str]
_BAD_INPUT = 2


def find_program() -> str:
    """The one that was installed with this package, or else the one on PATH."""
    program = shutil.which("derail", path=sysconfig.get_path("scripts")) or shutil.which("derail")
    if program is None:
        raise Error("cannot find the program derail")
    return program


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: str
    message: str
    replay: Path | None
    lost_state: tuple[dict[str, Any], ...] = field(default=(), hash=False)  # As in report.json.


@dataclass(frozen=True)
class Result:
    """`report` is report.json, and `output` all that the program printed."""

    report: dict[str, Any]
    output: str
    folder: Path

    @property
    def verdict(self) -> str:
        return str(self.report["verdict"])

    @property
    def findings(self) -> list[Finding]:
        return [
            Finding(
                each["kind"],
                each["severity"],
                each["message"],
                each["replay"] and self.folder / each["replay"],
                tuple(each.get("lost_state", ())),
            )
            for each in self._all("findings")
        ]

    @property
    def errors(self) -> set[str]:
        """The kinds of the findings that make it fail."""
        return {finding.kind for finding in self.findings if finding.severity == "error"}

    def exit_of(self, task: str, attempt: int = 0) -> dict[str, Any]:
        for each in self._all("exits"):
            if (each["task"], each["attempt"]) == (task, attempt):
                return each
        raise KeyError(f"{task} has no attempt {attempt}")

    def assert_passed(self) -> None:
        """Inconclusive is not a pass."""
        __tracebackhide__ = True
        if self.verdict != "pass":
            raise AssertionError(f"the verdict is '{self.verdict}'\n{self.output}")

    def assert_found(self, *kinds: str) -> None:
        """It failed with these kinds of finding, and with no others."""
        __tracebackhide__ = True
        if self.verdict != "fail" or self.errors != set(kinds):
            raise AssertionError(f"expected {sorted(kinds)}, and found {sorted(self.errors)}\n{self.output}")

    def _all(self, key: str) -> Iterator[dict[str, Any]]:
        return (each for scenario in self.report["scenarios"] for each in scenario[key])


def _flags(options: Mapping[str, object]) -> list[str]:
    flags = []
    for name, given in options.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            flag = "--" + name.replace("_", "-")
            if value is not None and value is not False:
                flags.append(flag if value is True else f"{flag}={value}")
    return flags


class Derail:
    """Runs jobs from the folder `source`, and keeps their reports below `reports`.

    Keyword arguments become the command's flags: `hang_timeout="5s"` is `--hang-timeout=5s`, and a list
    repeats a flag. Bad input raises an Error.
    """

    def __init__(self, reports: PathLike, source: PathLike = ".") -> None:
        self.reports = Path(reports).resolve()
        self.source = Path(source).resolve()

    def run(self, scenario: PathLike | Mapping[str, object], **options: object) -> Result:
        """Runs a scenario file, a folder of them, or a dictionary with a file's keys."""
        folder = self._new_folder()
        if isinstance(scenario, Mapping):
            keys = {**scenario, "source": str(self.source / str(scenario.get("source", ".")))}
            scenario = folder / "scenario.json"
            scenario.write_text(json.dumps(keys, indent=1, default=os.fspath))
        return self._call(["run", *_flags(options), "--", os.fspath(scenario)], folder, self.source)

    def explore(
        self, command: Sequence[PathLike] | PathLike, source: PathLike = ".", **options: object
    ) -> Result:
        """Explores a command, given as a list, or the job of a scenario file."""
        words = [command] if isinstance(command, str | os.PathLike) else command
        arguments = ["explore", *_flags(options), "--", *(os.fspath(word) for word in words)]
        return self._call(arguments, self._new_folder(), self.source / source)

    def _new_folder(self) -> Path:
        self.reports.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="report-", dir=self.reports))

    @staticmethod
    def _call(arguments: list[str], folder: Path, source: Path) -> Result:
        command = [find_program(), arguments[0], f"--out={folder}", *arguments[1:]]
        done = subprocess.run(
            command,
            cwd=source,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        if done.returncode == _BAD_INPUT or not (folder / "report.json").exists():
            raise Error(done.stdout.strip() or f"derail ended with status {done.returncode}")
        return Result(json.loads((folder / "report.json").read_text()), done.stdout, folder)
