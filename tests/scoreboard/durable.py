"""What the mended jobs use to make a save survive a power loss. It is copied beside each job."""

import os
from pathlib import Path


def sync(*paths):
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def rename(source, target):
    """Syncs a file or a whole folder, renames it, and syncs the new name."""
    sync(*Path(source).rglob("*"), source)
    os.replace(source, target)
    sync(Path(target).parent)
