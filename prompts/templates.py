"""Finding a template and the files that it uses. It imports no Jinja, as every evaluation needs the id."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..harness.errors import UsageError, nearest
from ..harness.files import read_text

MAX_FILE_BYTES = 256 << 10
MAX_FILES = 50

_BUILTIN = Path(__file__).with_name("builtin")
_REFERENCE = re.compile(r"\{%[-+]?\s*(?:extends|include|import|from)\b([^%]*)%\}")
_QUOTED = re.compile(r"""["']([^"'\n\0]{1,250})["']""")


@dataclass(frozen=True)
class Template:
    name: str
    path: str
    sources: Mapping[str, str]
    """The text of the template and of every file that it uses, by path, as they were when it was loaded."""
    links: Mapping[tuple[str, str], str]
    """The path that a name stands for, by the path of the file that uses it and the name."""

    @property
    def id(self) -> str:
        """A hash of the content alone: moving the files keeps it, and editing an included one changes it."""
        return hashlib.sha256(json.dumps(list(self.sources.values())).encode()).hexdigest()[:8]


def builtin_names() -> list[str]:
    return sorted(file.stem for file in _BUILTIN.glob("*.j2"))


def load_template(name_or_path: str) -> Template:
    """A bare word names a built-in template. Anything with a dot or a slash is a file."""
    if "." in name_or_path or os.sep in name_or_path:
        first = Path(name_or_path).expanduser().resolve()
    elif not (first := _builtin(name_or_path)):
        names = builtin_names()
        raise UsageError(
            f"There is no template named {name_or_path!r}.{nearest(name_or_path, names)} "
            f"The built-in ones are {', '.join(names)}. Give a file of your own by its path, as in ./mine.j2."
        )
    sources: dict[str, str] = {}
    links: dict[tuple[str, str], str] = {}
    files = [first]
    for file in files:
        if len(files) > MAX_FILES:
            raise UsageError(f"The template {first} uses more than the limit of {MAX_FILES} files.")
        sources[str(file)] = read_text(file, "template", MAX_FILE_BYTES)
        for name in (name for tag in _REFERENCE.findall(sources[str(file)]) for name in _QUOTED.findall(tag)):
            # A name that leads nowhere may stand in a comment. If it doesn't, rendering reports it with its line.
            if target := _used(name, file):
                links[str(file), name] = str(target)
                if target not in files:
                    files.append(target)
    return Template(first.stem if first.parent == _BUILTIN else first.name, str(first), sources, links)


def _builtin(name: str) -> Path | None:
    return _BUILTIN / f"{name}.j2" if name in builtin_names() else None


def _used(name: str, user: Path) -> Path | None:
    if builtin := _builtin(name):
        return builtin
    beside = (user.parent / name).resolve()
    return beside if beside != user and beside.is_file() else _builtin(name.removesuffix(".j2"))
