"""Runs the hook that lies beside this file while Python starts, and leaves no trace on sys.path."""

import os
import sys


def _start() -> None:
    folder = os.path.dirname(__file__)
    name = "derail_state" if os.path.isdir(f"{folder}/derail_state") else "_derail_hook"
    hook = __import__(name) if sys.version_info[:2] >= (3, 9) else None  # noqa: UP036
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    sys.path_importer_cache.pop(folder, None)
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)  # The one that this file hides.
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)
        if hook is not None:
            hook.run(folder)


_start()
