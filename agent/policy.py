"""The static check: ordinary Python passes untouched, and what reaches outside is refused with its line."""

import ast
import re
import warnings
from dataclasses import dataclass
from types import CodeType
from typing import Any

from RestrictedPython.transformer import RestrictingNodeTransformer

from ..harness.errors import UsageError
from . import allowed

VERSION = 1
"""Raise it when a change refuses code that passed before: tasks then generate a new version."""

MAX_BYTES = 256 << 10
SECONDS = 5.0
MEMORY_MB = 1024
MAX_METRICS = 200
MAX_NAME = 100
MAX_TEXT = 1000

FILE_NAME = "<metric module>"
ENTRY = "evaluate_auxiliary_metrics"
WRITE_GUARD = "__writable__"
VARS_GUARD = "__vars__"
WRITABLE_TYPES = "__writable_types__"
PLAIN_TYPE = "__plain_type__"
PLAIN_GETATTR = "__plain_getattr__"

SUMMARY = (
    "Use ordinary Python with numpy, scipy's computing parts (spatial, stats, signal, optimize, sparse, linalg and so"
    " on) and the pure standard library (math, statistics, itertools, collections, functools, heapq, re, ast, json,"
    " dataclasses, typing and so on). No other library is available. Files, the network, processes, the environment,"
    " eval, exec, compile and interpreter internals are refused. Nothing is kept between calls, and the same output"
    f" must give the same values. A call must take well under {SECONDS:g} seconds and {MEMORY_MB} MiB."
)

TOO_LARGE = f"it needed more than the limit of {MEMORY_MB:,} MiB of memory"

# The stock policy refuses these, or rewrites them in ways that slow them or change what they mean. None of them
# can name anything that the checks on names, attributes and imports don't see.
_ORDINARY = """
    AnnAssign Assign AugAssign ClassDef For FunctionDef Match MatchAs MatchMapping MatchOr MatchSequence MatchSingleton
    MatchStar MatchValue Module Nonlocal ParamSpec Subscript TryStar TypeAlias TypeVar TypeVarTuple With
    comprehension match_case
"""
_FORMAT_FIELD = re.compile(r"\{[^{}:!]*")


@dataclass(frozen=True)
class Refusal:
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}" if self.line else self.message


class ModuleRefused(UsageError):
    def __init__(self, refusals: list[Refusal], what: str = "The metric module") -> None:
        super().__init__(f"{what} was refused: {'; '.join(map(str, refusals[:10]))}.")
        self.refusals = refusals


@dataclass(frozen=True)
class Compiled:
    code: CodeType
    libraries: frozenset[str]
    """Dotted names that the module takes from libraries."""


def too_slow(seconds: float) -> str:
    return f"it ran past the limit of {seconds:g} s"


def check(code: str) -> list[Refusal]:
    """Everything in the code that the policy refuses. It runs none of it."""
    try:
        compile_module(code)
    except ModuleRefused as refused:
        return refused.refusals
    return []


def compile_module(code: str) -> Compiled:
    """Raises `ModuleRefused`."""
    if len(code.encode(errors="replace")) > MAX_BYTES:
        raise ModuleRefused([Refusal(None, f"it is larger than the limit of {MAX_BYTES:,} bytes")])
    warnings.filterwarnings("ignore", module=FILE_NAME)
    try:
        tree = ast.parse(code, FILE_NAME)
        policy = _Policy(tree)
        policy.visit(tree)
        if policy.refusals:
            raise ModuleRefused(sorted(policy.refusals, key=lambda refusal: refusal.line or 0))
        compiled = compile(ast.fix_missing_locations(tree), FILE_NAME, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise ModuleRefused([Refusal(error.lineno, f"{type(error).__name__}: {error.msg}")]) from None
    except ValueError as error:
        raise ModuleRefused([Refusal(None, f"it is not Python source ({error})")]) from None
    except (RecursionError, MemoryError):
        raise ModuleRefused([Refusal(None, "it is nested too deeply: split its longest expression")]) from None
    return Compiled(compiled, frozenset(policy.libraries))


class _Policy(RestrictingNodeTransformer):
    """Syntax that neither RestrictedPython nor `_ORDINARY` knows stays refused."""

    def __init__(self, tree: ast.Module) -> None:
        super().__init__()
        self.refusals: dict[Refusal, None] = {}
        self.libraries: set[str] = set()
        self._ordinary = frozenset(_ORDINARY.split())
        self._imported: dict[str, str] = {}
        self._variables: set[str] = set()
        self._attributes: set[str] = set()
        for node in ast.walk(tree):
            self._learn(node)

    def _learn(self, node: ast.AST) -> None:
        match node:
            case ast.Import(names=names):
                for alias in names:
                    root = alias.name.partition(".")[0]
                    self._imported[alias.asname or root] = alias.name if alias.asname else root
            case ast.ImportFrom(module=module, names=names):
                self._imported |= {alias.asname or alias.name: f"{module}.{alias.name}" for alias in names}
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name) | ast.MatchAs(name=str(name)):
                self._variables.add(name)
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                self._variables.add(name)
            case ast.Attribute(attr=name, ctx=ast.Store()):
                self._attributes.add(name)
            case _:
                pass

    def visit(self, node: ast.AST) -> Any:
        return self.node_contents_visit(node) if type(node).__name__ in self._ordinary else super().visit(node)

    def error(self, node: ast.AST, info: str) -> None:
        self.refusals[Refusal(getattr(node, "lineno", None), info.rstrip("."))] = None

    def check_name(self, node: ast.AST, name: str | None, allow_magic_methods: bool = False) -> None:
        if name and allowed.is_special(name) and not allowed.is_attribute(name, own=False):
            self.error(node, allowed.use_refusal(name))

    def visit_Name(self, node: ast.Name) -> ast.AST:
        self.check_name(node, node.id)
        if node.id in allowed.WITHHELD_BUILTINS and node.id not in self._variables and node.id not in self._imported:
            self.error(node, allowed.use_refusal(node.id))
        return node

    def visit_Import(self, node: ast.Import) -> ast.AST:
        for alias in node.names:
            self._check_import(node, alias.name)
            self.check_name(node, alias.asname)
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        library = "." * node.level + (node.module or "")
        self._check_import(node, library)
        for alias in node.names:
            if alias.name != "*":
                self._check_member(node, library, alias.name)
            self.check_name(node, alias.asname)
        return node

    def _check_import(self, node: ast.AST, path: str) -> None:
        if not allowed.is_library(path):
            self.error(node, allowed.import_refusal(path))
        self.libraries.add(path)

    def _check_member(self, node: ast.AST, library: str, name: str) -> None:
        if allowed.is_library(library) and not allowed.is_member(library, name):
            self.error(node, allowed.use_refusal(f"{library}.{name}"))
        self.libraries.add(f"{library}.{name}")

    def _check_attribute(self, node: ast.AST, name: str) -> None:
        if not allowed.is_attribute(name, own=name in self._attributes or name in self._variables):
            self.error(node, allowed.use_refusal(f"the attribute {name}"))

    def _path(self, node: ast.expr) -> str | None:
        """The dotted name in a library that an expression stands for. The running module's guards catch the rest."""
        match node:
            case ast.Name(id=name) if name not in self._variables:
                return self._imported.get(name)
            case ast.Attribute(value=value, attr=name) if parent := self._path(value):
                return f"{parent}.{name}"
            case _:
                return None

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner, reads = self._path(node.value), isinstance(node.ctx, ast.Load)
        if owner and not reads:
            self.error(node, allowed.change_refusal(f"{owner}.{node.attr}"))
        elif owner and allowed.is_library(owner):
            self._check_member(node, owner, node.attr)
        elif node.attr == "__dict__" and reads:
            return ast.copy_location(self._guarded(VARS_GUARD, node.value), node)
        else:
            self._check_attribute(node, node.attr)
        match node:
            case ast.Attribute(value=ast.Constant(value=str(text)), attr="format" | "format_map"):
                for name in re.findall(r"\.(__\w+__)", " ".join(_FORMAT_FIELD.findall(text))):
                    self._check_attribute(node, name)
            case ast.Attribute(value=ast.Name(id="self")):
                # Unguarded, because methods assign to `self` in their inner loops.
                return node
            case ast.Attribute(value=ast.Name(id=name)) if not reads:
                # Spares a loop the guard's call, once that has passed an object of the same type.
                test = f"{PLAIN_TYPE}({name}) in {WRITABLE_TYPES}"
                shortcut = ast.parse(f"{name} if {test} else {WRITE_GUARD}({name})", mode="eval").body
                for part in ast.walk(shortcut):
                    ast.copy_location(part, node.value)
                self.visit(node.value)
                node.value = shortcut
            case _:
                node.value = self.visit(node.value) if reads else self._guarded(WRITE_GUARD, node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.node_contents_visit(node)
        match node:
            case ast.Call(func=ast.Name(id="getattr") as function, args=[owner, ast.Constant(value=str(name)), *_]):
                shadowed = "getattr" in self._variables or "getattr" in self._imported
                if allowed.is_attribute(name, own=False) and not shadowed and not isinstance(owner, ast.Starred):
                    function.id = PLAIN_GETATTR
            case _:
                pass
        return node

    def _guarded(self, guard: str, value: ast.expr) -> ast.expr:
        return ast.copy_location(ast.Call(ast.Name(guard, ast.Load()), [self.visit(value)], []), value)

    def visit_MatchClass(self, node: ast.MatchClass) -> ast.AST:
        for name in node.kwd_attrs:
            self._check_attribute(node, name)
        return self.node_contents_visit(node)
