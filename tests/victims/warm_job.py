"""A job with an installed library, for the tests of the warm start. Its arguments choose what it does."""

import json
import os
import sys

habits = sys.argv[1:]
os.environ["BACKEND"] = "chosen"

import helper  # noqa: E402
import library  # noqa: E402

assert (library.backend, helper.pid) == ("chosen", os.getpid())
is_fork = library.pid != os.getpid()
state = {"step": 0, "total": 0, "interpreters": []}
if os.path.exists("ckpt/state"):
    with open("ckpt/state") as file:
        state = json.load(file)
    assert library.token not in state["interpreters"], "resumed from the interpreter that wrote the state"
    if "forgets-import" in habits or ("rarely-forgets-import" in habits and os.path.exists("ckpt/state.tmp")):
        library.extra.restore()
    if "rarely-needs-lazy-import" in habits and os.path.exists("ckpt/state.tmp"):
        library.lazy.restore()
    if state["step"] == 6 and ("dislikes-forks" if is_fork else "needs-forks") in habits:
        sys.exit("cannot resume")
    if state["step"] == 6:
        print("almost through")
state["interpreters"].append(library.token)

if "rarely-needs-lazy-import" in habits:
    assert library.load_lazy_part() == library.lazy.pid == library.pid
    assert library.lazy.__spec__.origin == library.lazy.__file__
os.makedirs("ckpt", exist_ok=True)
while state["step"] < 8:
    state["step"] += 1
    state["total"] += state["step"] + (is_fork and "shows-forks" in habits)
    print(f"step {state['step']} loss {state['total']}")
    if state["step"] % 2 == 0 and state["step"] < 8:
        import library.extra

        with open("ckpt/state" if "in-place" in habits else "ckpt/state.tmp", "w") as file:
            json.dump(state, file)
        if "in-place" not in habits:
            os.replace("ckpt/state.tmp", "ckpt/state")
with open("final", "w") as file:
    file.write(str(state["total"]))
