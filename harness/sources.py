"""What Python source says about itself, without being run."""

import ast
import threading
import warnings
from collections.abc import Iterator

_FILENAME = "<auxeval source>"
_MAX_ENTRY_CHARACTERS = 1_200

# Before 3.11.9, two threads that parse at once corrupt the parser's depth counter.
_parsing = threading.Lock()
warnings.filterwarnings("ignore", module=_FILENAME)


def parse(source: bytes) -> ast.Module:
    """Raises `SyntaxError` for all that Python would refuse to run, such as `return` outside a function."""
    try:
        with _parsing:
            compile(source, _FILENAME, "exec", dont_inherit=True)
            return ast.parse(source, _FILENAME)
    except (RecursionError, MemoryError):
        raise SyntaxError("the code is nested too deeply") from None
    except ValueError as error:
        raise SyntaxError(str(error)) from None


def parse_or_empty(source: bytes) -> ast.Module:
    try:
        return parse(source)
    except SyntaxError:
        return ast.Module(body=[], type_ignores=[])


def imported(node: ast.AST) -> list[str]:
    """The dotted names that a statement may import as modules."""
    match node:
        case ast.Import(names=names):
            return [alias.name for alias in names]
        case ast.ImportFrom(module=str(module), names=names, level=0):
            return [module, *(f"{module}.{alias.name}" for alias in names if alias.name != "*")]
        case _:
            return []


def dotted(node: ast.AST) -> str:
    """`a.b.c` for an attribute chain on a name, else the empty string."""
    parts: list[str] = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def running(tree: ast.AST, *, functions: bool, main: bool) -> Iterator[ast.AST]:
    """The nodes in source order, with or without function bodies and the `__name__ == "__main__"` block."""
    pending = [tree]
    while pending:
        yield (node := pending.pop())
        children = list(ast.iter_child_nodes(node))
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda() if not functions:
                children = []
            case ast.If(test=ast.Compare(left=ast.Name(id="__name__"), ops=[ast.Eq()])) if not main:
                children = list(node.orelse)
            case _:
                pass
        pending += reversed(children)


def describe_function(tree: ast.Module, qualified_name: str) -> str:
    """A function's signature, docstring and last return line, which often name the parts of its value."""
    name = qualified_name.rpartition(".")[2]
    found = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.name == name]
    if not found:
        return ""
    function = found[-1]
    body = (node for statement in function.body for node in running(statement, functions=False, main=True))
    returns = [node for node in body if isinstance(node, ast.Return)]
    try:
        annotation = f" -> {ast.unparse(function.returns)}" if function.returns else ""
        lines = [f"def {name}({ast.unparse(function.args)}){annotation}:"[:300]]
        if docstring := ast.get_docstring(function):
            lines.append(f'    """{docstring[: _MAX_ENTRY_CHARACTERS // 2]}"""')
        lines += ["    ...", *(f"    {ast.unparse(node)}"[:300] for node in returns[-1:])]
    except RecursionError:
        return ""
    return "\n".join(lines).encode(errors="replace").decode()
