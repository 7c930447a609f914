"""What derail asks of the watcher in one run. core/state_watch.h is the other side, and explains each key."""

from __future__ import annotations

import fnmatch
import json
import os
import sys
from types import CodeType
from typing import Any

VARIABLE = "DERAIL_STATE"
RANK_VARIABLES = (
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PADDLE_TRAINER_ID",
    "LOCAL_RANK",
    "SLURM_PROCID",
    "DERAIL_RANK",
)


class Plan:
    def __init__(self, folder: str) -> None:
        with open(f"{folder}/plan.json", "rb") as file:
            keys = json.load(file)
        self.folder = folder
        self.shared: str = keys["shared"]
        self.references: list[str] = keys["references"]
        self.checkpoints: list[str] = keys["checkpoints"]
        self.job_folders: list[str] = [one for one in keys["job_folders"] if one]
        self.reports_steps: bool = keys["reports_steps"]
        self.records: bool = keys["records"]
        self.keeps_values: bool = keys["keeps_values"]
        self.explains: bool = keys["explains"]
        self.compares_clean_runs: bool = keys["compares_clean_runs"]
        self.at_steps: list[int] = keys["at_steps"]
        self.put_back: list[dict[str, Any]] = keys["put_back"]
        self.sought_numbers: list[float] = keys["sought_numbers"]
        self.tolerance: float = keys["tolerance"]
        self.exceptions: list[str] = keys["exceptions"]
        self.fault_lines: list[tuple[str, int]] = keys["fault_lines"]
        self.lists_lines: bool = keys["lists_lines"]
        self.memory_folder: str = keys["memory_folder"]
        self.names: dict[str, str] = {}
        self.task = os.environ.get("DERAIL_TASK", "")
        self.attempt = int(os.environ.get("DERAIL_ATTEMPT", "0"))

    def name_of(self, file: str) -> str:
        """As the user knows it."""
        return next((file[len(one) + 1 :] for one in self.job_folders if file.startswith(one + "/")), file)

    def place_of(self, code: CodeType, line: int) -> str:
        """As a `line` trigger spells it."""
        if code.co_filename not in self.names:
            self.names[code.co_filename] = self.name_of(os.path.abspath(code.co_filename))
        return f"{self.names[code.co_filename]}:{line}"

    def is_a_checkpoint(self, file: str) -> bool:
        """If the checkpoints are not known, any file in the job's folder may be one."""
        path = os.path.join(self.job_folders[0], self.name_of(os.path.abspath(file)))
        places = self.checkpoints or self.job_folders[:1]
        is_within = any(fnmatch.fnmatchcase(path + "/", place + "/*") or path == place for place in places)
        return is_within and "/__pycache__/" not in path


def own_rank() -> int:
    """Some launchers set it only after Python has started."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    names = RANK_VARIABLES if os.environ.get("DERAIL_WORLD_SIZE", "1") == "1" else ("RANK", "DERAIL_RANK")
    return next((int(os.environ[name]) for name in names if os.environ.get(name, "").isdigit()), 0)
