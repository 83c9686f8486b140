"""Which parts of a user's folder a job may read. Landlock only allows, so to hide a file is to list its siblings."""

import fnmatch
import functools
import os
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..worker.paths import is_under

MAX_FOLDERS = 2_000
"""Folders searched for secrets, nearest first. Any beyond are readable whole."""

SCRATCH_PREFIX = "auxeval-worker-"

_SECRET_NAMES = """
    .env .env.* *.env .envrc .netrc .pgpass .pypirc .npmrc .git-credentials .*_history .*rc .*profile .*token*
    credentials credentials.* *_credentials.* secret secret.* secrets secrets.* api_key* apikey* service?account*.json
    id_rsa* id_ecdsa* id_ed25519* *.pem *.key *.p12 *.pfx
    programs.sqlite* evolution_db.sqlite* evolution_run.log evaluator.log job_log.* *.auxeval-partial
"""
_SECRET_NAME = re.compile("|".join(map(fnmatch.translate, _SECRET_NAMES.split())), re.IGNORECASE)
_HIDDEN_FOLDER = re.compile(rf"\..*|gen_\d+|openevolve_output|secrets?|credentials|{SCRATCH_PREFIX}.*")
_MARKS_OF_RESULTS = {"correct.json", "programs.sqlite", "evolution_db.sqlite", "store.sqlite", "best_program_info.json"}
_RESULT_FILES = {"correct.json", "metrics.json", "store.sqlite", "store.sqlite-wal", "store.sqlite-shm"}
_CONFIGURATION = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".json", ".sh")
_MAX_CONFIGURATION_FILES = 100
_KEY_IN_TEXT = re.compile(
    rb"""(?:api[_-]?key|secret|token|password|private_key)["']?[ \t]*[:=][ \t]*["']?(?=[\w./+-]*\d)[\w./+-]{16,}""",
    re.IGNORECASE,
)
_LIBRARY_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
_FEW_ENTRIES = 256


@dataclass(frozen=True)
class _Listing:
    files: tuple[str, ...]
    configuration: tuple[str, ...]
    folders: tuple[str, ...]
    hides: bool
    holds_results: bool


def _is_secret_configuration(path: str) -> bool:
    try:
        return _holds_key(path, os.stat(path).st_mtime_ns)
    except OSError:
        return True


def readable_parts(folder: str, hidden: Sequence[str] = (), *, growing: bool = False) -> list[str]:
    """The files and whole folders that together make up `folder`, less its secrets and `hidden`.

    A folder that is listed entry by entry also hides what appears in it later. That is how a `growing` one, in which
    other evaluations may leave results while a job runs, is listed.
    """
    entries: dict[str, list[str]] = {}
    split: set[str] = set()
    queue = deque([folder])
    while queue and len(entries) < MAX_FOLDERS:
        current = queue.popleft()
        listing = _list(current)
        files = [*listing.files, *(file for file in listing.configuration if not _is_secret_configuration(file))]
        folders = [below for below in listing.folders if below not in hidden and not _list(below).holds_results]
        entries[current] = files + folders
        queue += (below for below in folders if os.path.basename(below) not in _LIBRARY_FOLDERS)
        complete = len(entries[current]) == len(listing.files) + len(listing.configuration) + len(listing.folders)
        fills_later = any(is_under(path, [current]) for path in hidden)
        fills_later = fills_later or (growing and current == folder and len(files) <= _FEW_ENTRIES)
        if listing.hides or not complete or fills_later:
            while current not in split and current in entries:
                split.add(current)
                current = os.path.dirname(current)
    return [entry for parent in split for entry in entries[parent] if entry not in split] if split else [folder]


def task_files(folder: Path, hidden: Sequence[Path] = ()) -> list[Path]:
    """The regular files of a task that a job may read."""
    parts = map(Path, readable_parts(str(folder), [str(path) for path in hidden]))
    found = (file for part in parts for file in (part.rglob("*") if part.is_dir() else [part]))
    return sorted(file for file in found if file.is_file() and not file.is_symlink() and file.suffix != ".pyc")


def _list(folder: str) -> _Listing:
    try:
        return _listing(folder, os.stat(folder).st_mtime_ns)
    except OSError:
        return _Listing((), (), (), hides=True, holds_results=False)


@functools.lru_cache(maxsize=4 * MAX_FOLDERS)
def _listing(folder: str, _changed: int) -> _Listing:
    with os.scandir(folder) as scan:
        entries = list(scan)
    names = {entry.name for entry in entries}
    holds_results = not _MARKS_OF_RESULTS.isdisjoint(names)
    files: list[str] = []
    configuration: list[str] = []
    folders: list[str] = []
    hides = False
    for entry in entries:
        if entry.is_symlink():
            continue  # Landlock judges a link by its target.
        if entry.is_dir():
            secret, kept = _HIDDEN_FOLDER.fullmatch(entry.name), folders
        else:
            secret = _SECRET_NAME.match(entry.name) and not entry.name.endswith(".py")
            secret = secret or (holds_results and entry.name in _RESULT_FILES)
            kept = configuration if entry.name.endswith(_CONFIGURATION) else files
        if secret:
            hides = True
        else:
            kept.append(entry.path)
    if len(configuration) > _MAX_CONFIGURATION_FILES:  # A data set, and too many files to read for every job.
        files, configuration = files + configuration, []
    return _Listing(tuple(files), tuple(configuration), tuple(folders), hides, holds_results)


@functools.lru_cache(maxsize=4096)
def _holds_key(path: str, _changed: int) -> bool:
    with open(path, "rb") as file:
        return bool(_KEY_IN_TEXT.search(file.read(1 << 16)))
