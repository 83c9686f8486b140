"""Finding the metric module in a model's reply."""

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence

MAX_REPLY_CHARACTERS = 1 << 20

_FUNCTION = "evaluate_auxiliary_metrics"
_DEFINITIONS = "METRIC_DEFINITIONS"
_MOST_FENCES_IN_STRINGS = 4
_MOST_PARAGRAPHS = 10

_TAG = r"(?:think|thinking|thought|reasoning)"
_THINKING_START = re.compile(rf"\s*<({_TAG})>", re.IGNORECASE)
# Some servers put the opening tag in the prompt, so that the reply holds only the closing one.
_THINKING_END = re.compile(rf"^</{_TAG}>[ \t]*$", re.IGNORECASE | re.MULTILINE)
_FENCE = re.compile(
    r"""^[ \t]*(?:`{3}`*+|~{3})[^`\n]*+$      # on a line of its own, with any language tag
      | ^[ \t]*</?(?:code|python|answer)>[ \t]*$
      | (?<!`)```(?:python3?|py)?[ \t]*$      # at the end of a sentence, or of the last line of code
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_HAS_FUNCTION = re.compile(rf"^[ \t]*(?:(?:async )?def {_FUNCTION}\b|{_FUNCTION} *=)", re.MULTILINE)
_HAS_DEFINITIONS = re.compile(rf"^[ \t]*{_DEFINITIONS} *[:=]", re.MULTILINE)
_CODE_START = re.compile(r"^(?:import \w|from [\w.]+ import |def \w|class \w|\w+ = )", re.MULTILINE)


class NoModule(Exception):
    """The reply holds no module. The message tells the model what to send."""


def extract_module(reply: str, *, cut_off: bool = False) -> str:
    """The code that a reply offers as its module, even if it has a syntax error: the check reports that by line.

    In a reply that was `cut_off`, only blocks that were closed count.
    """
    if len(reply) > MAX_REPLY_CHARACTERS:
        raise NoModule(f"The reply is longer than the limit of {MAX_REPLY_CHARACTERS:,} characters. Send less.")
    # Code copied from a chat's page has no-break spaces, which Python refuses.
    text = _after_thinking(re.sub(r"\r\n?", "\n", reply.removeprefix("\ufeff").replace("\xa0", " ")))
    # Models leave fences unpaired or nest them, so every stretch between two fences is looked at.
    edges = [0, *(edge for fence in _FENCE.finditer(text) for edge in fence.span()), len(text)]
    spans = list(zip(edges[::2], edges[1::2], strict=True))[: -1 if cut_off else None]
    blocks = [_tidy(text[start:end]) for start, end in spans]
    offers = [index for index, block in enumerate(blocks) if _HAS_FUNCTION.search(block)]
    if not offers:
        raise NoModule(
            f"The reply holds no code that defines {_FUNCTION}(program_output). "
            f"Send one fenced Python block with {_DEFINITIONS} and that function."
        )
    chosen = max(offers, key=lambda index: (*_merit(blocks[index]), index))
    for code in _readings(text, spans, chosen):
        if tree := _parsed(code):
            return _completed(code, tree, blocks[:chosen] + blocks[chosen + 1 :])
    return blocks[chosen]


def _after_thinking(text: str) -> str:
    if start := _THINKING_START.match(text):
        end = re.search(f"</{start[1]}>", text, re.IGNORECASE)
        return text[end.end() :] if end else ""
    end = _THINKING_END.search(text)
    return text[end.end() :] if end else text


def _tidy(block: str) -> str:
    return textwrap.dedent(block).strip("\n").rstrip() + "\n"


def _parsed(code: str) -> ast.Module | None:
    try:
        return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _merit(block: str) -> tuple[bool, bool]:
    """A whole module beats an excerpt, and both beat the interface quoted back with an empty body."""
    tree = _parsed(block)
    empty = tree is not None and any(
        isinstance(node, ast.FunctionDef) and node.name == _FUNCTION and all(map(_does_nothing, node.body))
        for node in tree.body
    )
    return not empty, bool(_HAS_DEFINITIONS.search(block))


def _does_nothing(node: ast.stmt) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _readings(text: str, spans: Sequence[tuple[int, int]], chosen: int) -> Iterator[str]:
    """The block itself; then with its neighbours, in case a fence stood inside a string; then without prose."""
    for reach in range(_MOST_FENCES_IN_STRINGS + 1):
        for first in range(max(chosen - reach, 0), chosen + 1):
            if first + reach < len(spans):
                yield _tidy(text[spans[first][0] : spans[first + reach][1]])
    if spans == [(0, len(text))] and (start := _CODE_START.search(text)):
        code = text[start.start() :]
        yield _tidy(code)
        function = _HAS_FUNCTION.search(code)
        prose = re.compile(r"\n\n(?=[A-Z*][^\s(=]* [^=\s])").finditer(code, function.end() if function else len(code))
        for _, paragraph in zip(range(_MOST_PARAGRAPHS), prose, strict=False):
            yield _tidy(code[: paragraph.start()])


def _completed(code: str, tree: ast.Module, others: Sequence[str]) -> str:
    """Add the imports, helpers and definitions that the code needs, if the reply gave them in other blocks."""
    offered: dict[str, tuple[int, ast.stmt, list[str]]] = {}
    position = 0
    for block in filter(str.strip, others):
        lines, other = block.split("\n"), _parsed(block)
        for node in other.body if other else []:
            position += 1
            offered |= dict.fromkeys(_bound(node), (position, node, lines))
    settled = {name for node in tree.body for name in _bound(node)}
    wanted = {_DEFINITIONS, *_free(tree)}
    added: dict[int, str] = {}
    while wanted:
        if (name := wanted.pop()) in offered and name not in settled:
            position, node, lines = offered[name]
            settled.update(_bound(node))
            wanted |= _free(node)
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
            added[position] = "\n".join(lines[first - 1 : node.end_lineno])
    return "\n\n".join([*(added[position] for position in sorted(added)), code])


def _bound(node: ast.stmt) -> list[str]:
    match node:
        case ast.Import(names=names) | ast.ImportFrom(names=names):
            return [alias.asname or alias.name.partition(".")[0] for alias in names]
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return [name]
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
        case _:
            return []


def _free(tree: ast.AST) -> set[str]:
    """Names that are read, and are neither assigned nor a parameter. A usage example often binds the others."""
    nodes = list(ast.walk(tree))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    local = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return {name.id for name in names} - local - {node.arg for node in nodes if isinstance(node, ast.arg)}
