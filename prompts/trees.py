"""Recursive structures, such as syntax trees, described by their kinds of node and not level by level."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, cast

from .excerpt import excerpt
from .text import counted

_MAX_NODES = 3_000
_MAX_FIELDS = 16
_MAX_BRANCHES = 300
_PROBES = 6

Node = dict[Any, Any]


def is_tree(roots: Sequence[Node]) -> bool:
    """Whether a small dict, a child and a grandchild have a key in common."""
    return any(
        isinstance(key, str) and key in child and key in grandchild
        for root in roots[:_PROBES]
        if len(root) <= _MAX_FIELDS
        for child in islice(_children(root), _PROBES)
        for grandchild in islice(_children(child), _PROBES)
        for key in root
    )


def describe_tree(roots: Sequence[Node]) -> tuple[str, list[str]]:
    """A phrase for the whole, and a line for each kind of node, the commonest first."""
    nodes: list[Node] = []
    queue = deque((root, 1) for root in roots)
    depth = 0
    while queue and len(nodes) < _MAX_NODES:
        node, depth = queue.popleft()
        nodes.append(node)
        if len(queue) < _MAX_NODES:
            queue.extend((child, depth + 1) for child in _children(node))
    phrase = f"tree of nested dicts (nodes), {'at least' if queue else 'up to'} {counted(depth, 'level')} deep"
    tag = _tag(nodes)
    if tag is None:
        return phrase, [f"each node: {_fields(nodes, tag)}"]
    kinds: dict[str, list[Node]] = {}
    for node in nodes:
        kinds.setdefault(node[tag], []).append(node)
    phrase += f"; {excerpt(tag, 40)} names a node's kind, and the root's is {excerpt(roots[0][tag], 40)}"
    common = sorted(kinds.items(), key=lambda kind: -len(kind[1]))
    return phrase, [f"node {excerpt(name, 40)}: {_fields(group, tag)}" for name, group in common[:100]]


def _children(node: Node) -> Iterator[Node]:
    for value in islice(node.values(), _MAX_FIELDS):
        for item in cast("Any", value[:_MAX_BRANCHES] if isinstance(value, list | tuple) else [value]):
            if isinstance(item, dict):
                yield item


def _tag(nodes: Sequence[Node]) -> Any:
    """The key whose text says which other keys a node has."""
    for key in nodes[0]:
        if all(isinstance(node.get(key), str) for node in nodes):
            names = {node[key] for node in nodes}
            forms = {(node[key], *islice(node, _MAX_FIELDS)) for node in nodes}
            if len({form[1:] for form in forms}) > 1 and len(forms) <= 1.2 * len(names) < len(nodes):
                return key
    return None


def _fields(nodes: Sequence[Node], tag: Any) -> str:
    forms: dict[Any, set[str]] = {}
    seen: Counter[Any] = Counter()
    for node in nodes:
        for key, value in islice(node.items(), _MAX_FIELDS):
            if tag is None or key != tag:
                forms.setdefault(key, set()).add(_form(value))
                seen[key] += 1
    fields: list[str] = []
    for key, count in seen.most_common(_MAX_FIELDS):
        names = forms[key] - {"list"} if any(name.startswith("list of") for name in forms[key]) else forms[key]
        fields.append(f"{excerpt(key, 40)}: {' or '.join(sorted(names))}{'' if count == len(nodes) else ' (optional)'}")
    return "{" + ", ".join(fields) + "}"


def _form(value: Any, *, inside: bool = False) -> str:
    kind = type(cast("object", value)).__name__
    if isinstance(value, list | tuple) and value and not inside:
        return f"{kind} of {_form(value[0], inside=True)}"
    return {"dict": "node", "NoneType": "None", "ndarray": "array"}.get(kind, kind)
