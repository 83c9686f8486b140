"""What a running metric module sees in place of Python's built-ins and of the libraries that it imports."""

import builtins
import functools
import importlib
import operator
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from . import allowed, policy

MODULE_NAME = "metric_module"

writable_types: set[type] = set()
"""Types whose objects `_writable` has passed. Emptied after each run, which makes its classes anew."""

_SHARED = (ModuleType, type, FunctionType)
_is_open = functools.lru_cache(maxsize=4096)(functools.partial(allowed.is_attribute, own=False))


class Refused(Exception):
    """The module reached, while running, for something that the static check could not see."""


def restricted_builtins() -> dict[str, object]:
    public = {name: value for name, value in vars(builtins).items() if not name.startswith("_")}
    withheld = {name: functools.partial(_refuse, name) for name in allowed.WITHHELD_BUILTINS}
    return {
        **public,
        **withheld,
        "__build_class__": builtins.__build_class__,
        "__import__": _import,
        "getattr": _getattr,
        "setattr": _setattr,
        "delattr": _delattr,
        "vars": _vars,
        policy.VARS_GUARD: _vars,
        policy.WRITE_GUARD: _writable,
        policy.WRITABLE_TYPES: writable_types,
        policy.PLAIN_TYPE: type,
        policy.PLAIN_GETATTR: getattr,
    }


def _refuse(what: str, *_: object, **__: object) -> NoReturn:
    raise Refused(allowed.use_refusal(what))


def _import(
    name: str, globals: object = None, locals: object = None, fromlist: Sequence[str] | None = None, level: int = 0
) -> ModuleType | None:
    if fromlist is not None and not fromlist:
        # No import statement passes an empty list. C code does, as when `array.mean()` imports its helper,
        # and then takes the module from `sys.modules`.
        importlib.import_module(name)
        return None
    if level or not allowed.is_library(name):
        raise Refused(allowed.import_refusal(name))
    library = view(name)
    return library if fromlist else view(name.partition(".")[0])


@functools.cache
def view(path: str) -> ModuleType:
    """A library with only its allowed names. Reading them costs what it does in plain Python."""
    library = importlib.import_module(path)
    shown = ModuleType(path)
    public = {name: value for name, value in vars(library).items() if not name.startswith("_")}
    members = {
        name: _STAND_INS.get(f"{path}.{name}", value)
        for name, value in public.items()
        if allowed.is_member(path, name) and not isinstance(value, ModuleType)
    }
    vars(shown).update(members)
    if "__all__" in vars(library):
        vars(shown)["__all__"] = [name for name in library.__all__ if name in members]
    # Python stops optimising reads from a module that has `__getattr__`, so `math` and its like go without.
    if len(members) < len(public) or "__getattr__" in vars(library):
        vars(shown)["__getattr__"] = functools.partial(_late_member, library, shown)
    return shown


def _late_member(library: ModuleType, shown: ModuleType, name: str) -> object:
    """A submodule, a name that the library makes on demand, or a refusal."""
    path = f"{shown.__name__}.{name}"
    if not allowed.is_member(shown.__name__, name):
        if allowed.is_special(name):
            raise AttributeError(name)
        _refuse(path)
    value = getattr(library, name)
    if isinstance(value, ModuleType):
        if not allowed.is_library(value.__name__):
            _refuse(path)
        value = view(value.__name__)
    vars(shown)[name] = value
    return value


def _is_own(target: object) -> bool:
    """Whether the module defined this class or function, or the class of this object."""
    return getattr(target, "__module__", None) == MODULE_NAME


def _check_attribute(target: object, name: str) -> None:
    if type(name) is not str:
        _refuse("an attribute name that is not plain text")
    if not _is_open(name) and not allowed.is_attribute(name, own=_is_own(target)):
        _refuse(f"the attribute {name}")


def _getattr(target: object, name: str, *default: object) -> object:
    if type(name) is str and _is_open(name):
        return getattr(target, name, *default)
    if name == "__dict__" and hasattr(target, name):
        return _vars(target)
    try:
        _check_attribute(target, name)
    except Refused:
        if hasattr(target, name):
            raise
    return getattr(target, name, *default)


def _writable(target: object) -> object:
    if not isinstance(target, _SHARED):
        writable_types.add(type(target))
    elif not _is_own(target):
        raise Refused(allowed.change_refusal(target.__name__))
    return target


def _setattr(target: object, name: str, value: object) -> None:
    _check_attribute(target, name)
    setattr(_writable(target), name, value)


def _delattr(target: object, name: str) -> None:
    _check_attribute(target, name)
    delattr(_writable(target), name)


def _vars(target: object) -> dict[str, Any]:
    if isinstance(target, _SHARED):
        _refuse(f"the namespace of {target.__name__}")
    return vars(target)


def _attrgetter(*paths: str) -> Callable[[object], object]:
    names = [name for path in paths for name in str.split(path, ".")]
    if all(map(_is_open, names)):
        return operator.attrgetter(*paths)

    def get(target: object) -> object:
        values = [functools.reduce(_getattr, str.split(path, "."), target) for path in paths]
        return tuple(values) if len(values) > 1 else values[0]

    return get


def _methodcaller(name: str, /, *args: object, **kwargs: object) -> Callable[[object], object]:
    def call(target: object) -> object:
        _check_attribute(target, name)
        return getattr(target, name)(*args, **kwargs)

    return call


def _no_configuration(**_: object) -> None:
    """Logs go nowhere, so there is nothing to configure, and no log file to open."""


_STAND_INS: dict[str, object] = {
    "operator.attrgetter": _attrgetter,
    "operator.methodcaller": _methodcaller,
    "logging.basicConfig": _no_configuration,
}
