import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def use(monkeypatch):
    def use(framework):
        home = (
            ROOT
            / ".deps"
            / (framework if framework in ("jax", "paddle", "tensorflow", "torch-extras") else "torch")
        )
        if not (home / "packages").exists():
            pytest.skip(f"./dev frameworks has not installed {home.name}")
        # The frameworks' environments take the package from the checkout, and its library from the build.
        monkeypatch.setenv("PATH", f"{home / 'bin'}:{os.environ['PATH']}:{ROOT / 'build/bin'}")

        monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))

    return use
