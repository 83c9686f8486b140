"""Settings, results, the three stages, the sandbox and its warm workers.

Evaluators import `call`, `load` and `ProgramError` from here.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .worker.program import ProgramError, call, load

__all__ = ["ProgramError", "call", "load"]


def __getattr__(name: str) -> object:
    # Every Python process that an evaluator starts imports this package, and most never call a program.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .worker import program

    return getattr(program, name)
