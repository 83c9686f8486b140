"""Running a template in Jinja's sandbox, with every mistake reported by file and line."""

import re
import traceback
from collections.abc import Mapping, Sequence

import jinja2
from jinja2 import nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ..harness.errors import UsageError, nearest
from .templates import Template, builtin_names

MAX_PROMPT_CHARACTERS = 200_000

_IMPLICIT = {"loop", "super", "self", "caller", "varargs", "kwargs"}


class _Environment(ImmutableSandboxedEnvironment):
    """Sees only the text that the template's id covers."""

    def __init__(self, template: Template) -> None:
        def load(path: str) -> tuple[str, str, None] | None:
            return (template.sources[path], path, None) if path in template.sources else None

        super().__init__(
            loader=jinja2.FunctionLoader(load), undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        self.links = template.links

    def join_path(self, template: str, parent: str) -> str:
        return self.links.get((parent, template), template)


def fill(template: Template, variables: Mapping[str, object], *, attributes: Sequence[str]) -> str:
    """The template's text. `attributes` are those of the records among the variables, for hints."""
    environment = _Environment(template)
    pieces: list[str] = []
    size = 0
    try:
        trees = {path: environment.parse(source, path, path) for path, source in template.sources.items()}
        _check_names(trees, list(variables), set(environment.globals))
        _check_blocks(trees)
        for piece in environment.get_template(template.path).generate(variables):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_PROMPT_CHARACTERS:
                raise UsageError(
                    f"The template {template.path} gives more than the limit of {MAX_PROMPT_CHARACTERS:,} characters."
                )
    except UsageError:
        raise
    except jinja2.TemplateSyntaxError as error:
        raise _fault(error.filename or template.path, error.lineno, f"{error.message}") from None
    # A template is the user's code, and an expression in it can raise anything.
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in template.sources]
        path, line = (frames[-1].filename, frames[-1].lineno) if frames else (template.path, None)
        raise _fault(path, line, _explained(error, [*variables, *attributes])) from None
    if not (prompt := "".join(pieces).strip()):
        raise UsageError(f"The template {template.path} gives an empty prompt. `auxeval prompt show` prints a start.")
    return prompt


def _fault(path: str, line: int | None, message: str) -> UsageError:
    return UsageError(f"Template {path}{f', line {line}' if line else ''}: {message}")


def _explained(error: Exception, known: Sequence[str]) -> str:
    match error:
        case jinja2.TemplateNotFound():
            name = str(error.name)
            return (
                f"there is no template {name!r}.{nearest(name, builtin_names())} "
                "Name a built-in one, or a path from this file's folder, in quotes."
            )
        case jinja2.UndefinedError():
            names = re.findall(r"'(\w+)'", str(error))
            return f"{error}.{nearest(names[-1], known) if names else ''}"
        case RecursionError():
            return "it is nested too deeply, or includes itself."
        case _:
            return f"{type(error).__name__}: {error}"


def _check_names(trees: Mapping[str, nodes.Template], variables: Sequence[str], builtins: set[str]) -> None:
    """Find a mistyped variable even in a branch that is not taken today, and would be hours into a run."""
    known = {*variables, *builtins, *_IMPLICIT}
    for tree in trees.values():
        known.update(name.name for name in tree.find_all(nodes.Name) if name.ctx != "load")
        known.update(macro.name for macro in tree.find_all(nodes.Macro))
        known.update(statement.target for statement in tree.find_all(nodes.Import))
        for statement in tree.find_all(nodes.FromImport):
            known.update(name if isinstance(name, str) else name[1] for name in statement.names)
    for path, tree in trees.items():
        for name in tree.find_all(nodes.Name):
            if name.name not in known:
                hint = nearest(name.name, variables) or f" The variables are {', '.join(variables)}."
                raise _fault(path, name.lineno, f"there is no variable {name.name!r}.{hint}")


def _check_blocks(trees: Mapping[str, nodes.Template]) -> None:
    """Jinja silently drops what a template that extends another puts outside that one's blocks."""
    for path, tree in trees.items():
        offered = [block.name for other in trees if other != path for block in trees[other].find_all(nodes.Block)]
        start = next((index for index, node in enumerate(tree.body) if isinstance(node, nodes.Extends)), None)
        if start is None or not offered:
            continue
        blocks = f" The blocks are {', '.join(dict.fromkeys(offered))}."
        for node in tree.body[start:]:
            if isinstance(node, nodes.Block) and node.name not in offered:
                hint = nearest(node.name, offered) or blocks
                raise _fault(path, node.lineno, f"the template that it extends has no block {node.name!r}.{hint}")
            for part in node.nodes if isinstance(node, nodes.Output) else []:
                text = part.data if isinstance(part, nodes.TemplateData) else "expression"
                if text.strip():
                    line = part.lineno + text[: len(text) - len(text.lstrip())].count("\n")
                    raise _fault(path, line, f"text outside a block is never sent. Move it into one.{blocks}")
