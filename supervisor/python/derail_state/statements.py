"""What the lines of a source file do, as far as faults have to know."""

from __future__ import annotations

import ast
import functools
import tokenize
from typing import NamedTuple


class Statements(NamedTuple):
    # Python comes back to a `with` to leave it, and an exception there or at a `try` would skip the clean-up.
    unsafe: set[int]
    fallible: set[int]  # Those that call or compute, outside any clean-up. A GPU's errors come out of these.


def is_fallible(node: ast.AST) -> bool:
    if isinstance(node, (ast.AugAssign, ast.BinOp)):
        operand = node.value if isinstance(node, ast.AugAssign) else node.right
        return not (isinstance(operand, ast.Constant) and isinstance(operand.value, int))  # As `step += 1`.
    return isinstance(node, ast.Call)


def lines_of(node: ast.AST) -> range:
    return range(getattr(node, "lineno", 0), (getattr(node, "end_lineno", None) or 0) + 1)


@functools.cache
def statements_in(file: str) -> Statements:
    try:
        with tokenize.open(file) as source:
            tree = ast.parse(source.read())
    except (OSError, SyntaxError):
        return Statements(set(), set())
    unsafe, fallible, clean_up = set[int](), set[int](), set[int]()
    for node in ast.walk(tree):
        if isinstance(node, (ast.With, ast.AsyncWith, ast.Try)):
            unsafe.update(range(node.lineno, max(node.body[0].lineno, node.lineno + 1)))
        if isinstance(node, ast.Try):
            clean_up.update(line for part in (*node.handlers, *node.finalbody) for line in lines_of(part))
        if is_fallible(node):
            fallible.add(lines_of(node).start)
    return Statements(unsafe | clean_up, fallible - unsafe - clean_up)
