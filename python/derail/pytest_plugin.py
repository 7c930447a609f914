"""Collects scenario files as tests, and offers the fixture `derail`."""

import fnmatch
import glob
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from derail._jobs import Derail, find_program

__all__ = ["derail"]


def pytest_addoption(parser: pytest.Parser) -> None:
    patterns = ["test_*.yaml", "*.derail.yaml"]
    parser.addini("derail_files", "globs for the names of scenario files", type="args", default=patterns)


def pytest_collect_file(parent: pytest.Collector, file_path: Path) -> pytest.Collector | None:
    is_named = file_path.suffix in (".yaml", ".yml") and parent.session.isinitpath(file_path)
    if is_named or any(
        fnmatch.fnmatch(file_path.name, each) for each in parent.config.getini("derail_files")
    ):
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        done = subprocess.run(
            [find_program(), "validate", "--list", self.path], capture_output=True, text=True
        )
        if done.returncode != 0:
            raise self.CollectError(done.stderr)
        for name in done.stdout.splitlines():
            yield ScenarioItem.from_parent(self, name=name)


class ScenarioItem(pytest.Item):
    def runtest(self) -> None:
        with tempfile.TemporaryDirectory() as reports:
            result = Derail(reports).run(self.path, only=glob.escape(self.name))
        for skipped in result.report["skipped"]:
            pytest.skip(skipped["because"])
        if result.verdict != "pass":
            pytest.fail(result.output, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


@pytest.fixture
def derail(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Derail:
    """Runs and explores jobs from the folder of the test's file."""
    return Derail(tmp_path_factory.mktemp("derail"), request.path.parent)
