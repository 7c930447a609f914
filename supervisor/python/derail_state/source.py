"""What the job's source says: whose code a file is, where its loops are, and where a variable is set."""

from __future__ import annotations

import ast
import dis
import functools
import os
import sys
from types import CodeType, FrameType
from typing import NamedTuple

STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
WATCHER = os.path.dirname(os.path.dirname(__file__)) + "/"
LOOPS = (ast.For, ast.AsyncFor, ast.While)
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
MOST_LEADING_STATEMENTS = 4


class Place(NamedTuple):
    file: str
    line: int
    function: str = ""


class Loop(NamedTuple):
    file: str
    function: str
    top: int  # The line of the `for` or `while`.
    body: int  # The first line of an iteration that is not skipped.
    statements: int


class LoopVariables(NamedTuple):
    assigned: set[str]  # Anywhere in the loop.
    targets: set[str]  # Before the `in` of a `for`.
    iterables: set[str]  # After it, also in an inner loop.


def is_installed(file: str) -> bool:
    return "/site-packages/" in file or "/dist-packages/" in file


@functools.cache
def is_own(file: str) -> bool:
    if is_installed(file) or file.startswith((STANDARD_LIBRARY, WATCHER)):
        return False
    return not file.startswith("<") or (file == "<string>" and sys.argv[0] == "-c")


def lines_in(code: CodeType) -> set[int]:
    return {line for _, line in dis.findlinestarts(code) if line is not None}


def file_of_module(name: str) -> str:
    module = sys.modules.get(name)
    if module is None:
        return "<unknown>"
    # Asking a lazy module in the usual way would load it.
    file = object.__getattribute__(module, "__dict__").get("__file__")
    return file if isinstance(file, str) else "<string>" if name == "__main__" else "<built-in>"


def stack_of(frame: FrameType | None) -> list[FrameType]:
    """Outermost first."""
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def own_place(frame: FrameType) -> Place | None:
    own = [one for one in stack_of(frame) if is_own(one.f_code.co_filename)]
    names = [one.f_code.co_name for one in own if not one.f_code.co_name.startswith("<")]
    return Place(own[-1].f_code.co_filename, own[-1].f_lineno, names[-1] if names else "") if own else None


@functools.cache
def tree_of(file: str) -> ast.AST:
    is_command = file == "<string>" and sys.argv[0] == "-c"
    try:
        with open("/proc/self/cmdline" if is_command else file, "rb") as stream:
            text = stream.read()
        return ast.parse(text.split(b"\0")[-len(sys.argv) - 1] if is_command else text)
    except (OSError, SyntaxError, ValueError):
        return ast.Module([], [])


def skips(statement: ast.stmt) -> bool:
    """As `if step < start: continue` does."""
    return isinstance(statement, ast.If) and isinstance(statement.body[-1], ast.Continue)


def first_working_line(body: list[ast.stmt]) -> int:
    leading = body[: min(MOST_LEADING_STATEMENTS, len(body) - 1)]
    guards = [index for index, statement in enumerate(leading) if skips(statement)]
    return body[guards[-1] + 1 if guards else 0].lineno


def loops_around(code: CodeType, line: int) -> list[Loop]:
    """Those of this function, outermost first."""
    found: list[Loop] = []
    if code.co_name.startswith("<") and code.co_name != "<module>":
        return found
    nodes = list(ast.iter_child_nodes(tree_of(code.co_filename)))
    while nodes:
        node = nodes.pop()
        if hasattr(node, "lineno") and not node.lineno <= line <= getattr(node, "end_lineno", line):
            continue
        if isinstance(node, SCOPES):
            found = []
        elif isinstance(node, LOOPS) and line >= node.body[0].lineno:
            found.append(
                Loop(
                    code.co_filename, code.co_name, node.lineno, first_working_line(node.body), len(node.body)
                )
            )
        nodes += ast.iter_child_nodes(node)
    return found


def names_set_in(node: ast.AST) -> set[str]:
    stores = (one for one in ast.walk(node) if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store))
    return {one.id for one in stores}


def names_iterated_in(node: ast.AST) -> set[str]:
    iterables = (one.iter for one in ast.walk(node) if isinstance(one, (ast.For, ast.AsyncFor)))
    return {one.id for iterable in iterables for one in ast.walk(iterable) if isinstance(one, ast.Name)}


def variables_of(loop: Loop) -> LoopVariables:
    for node in ast.walk(tree_of(loop.file)):
        if isinstance(node, LOOPS) and node.lineno == loop.top:
            targets = set() if isinstance(node, ast.While) else names_set_in(node.target)
            return LoopVariables(names_set_in(node), targets, names_iterated_in(node))
    return LoopVariables(set(), set(), set())


def where_set(place: Place, name: str, is_attribute: bool) -> Place | None:
    """The first assignment in the file at or after `place`."""
    wanted = (ast.Attribute,) if is_attribute else (ast.Name, ast.arg)
    lines = [
        node.lineno
        for node in ast.walk(tree_of(place.file))
        if isinstance(node, wanted)
        and name in (getattr(node, field, None) for field in ("attr", "id", "arg"))
        and not isinstance(getattr(node, "ctx", None), ast.Load)
        and node.lineno >= place.line
    ]
    return Place(place.file, min(lines)) if lines else None
