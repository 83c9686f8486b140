"""The environment variables that a job gets."""

import fnmatch
import os
import re
import site

from ..settings import Settings

THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "NUMBA", "BLIS", "RAYON")

_FOR_PYTHON = "PYTHONPATH PYTHONHOME PYTHONNOUSERSITE LD_LIBRARY_PATH DYLD_* OPENBLAS_CORETYPE OPENBLAS_L2_SIZE"
_FOR_TASKS = f"""
    {_FOR_PYTHON} PATH LANG LANGUAGE LC_* TZ TERM USER LOGNAME PYTHONHASHSEED PYTHONUTF8 PYTHONWARNINGS
    VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT PYENV_VERSION JAVA_HOME GOROOT RUSTUP_HOME RUSTUP_TOOLCHAIN R_HOME R_LIBS*
    CC CXX FC CFLAGS CXXFLAGS FFLAGS LDFLAGS CPATH LIBRARY_PATH PKG_CONFIG_PATH SSL_CERT_FILE SSL_CERT_DIR
    *_NUM_THREADS *_MAX_THREADS *_MAXIMUM_THREADS OMP_* MKL_* KMP_* OPENBLAS_* MPLBACKEND
    CUDA_* NVIDIA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ROCM_PATH JAX_* XLA_* PYTORCH_CUDA_ALLOC_CONF TF_CPP_*
"""
_SECRET = re.compile(r"KEY|TOKEN(?!IZER)|SECRET|PASSWORD|PASSWD|CREDENTIAL", re.IGNORECASE)
_LIKE_A_KEY = re.compile(r"(?!/)(?=.*\d)(?=.*\D).{8,}|(?!/).{16,}", re.DOTALL)
"""Not a path, a word or a number, which variables such as KEYMAP and MAX_TOKENS hold."""

Environment = tuple[tuple[str, str], ...]


def _matcher(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns.split())))


_PYTHON_NAME, _TASK_NAME = _matcher(_FOR_PYTHON), _matcher(_FOR_TASKS)


def for_task(settings: Settings) -> Environment:
    chosen = _inherited(_TASK_NAME) | {"PYTHON_DOTENV_DISABLED": "1", "PYTHONIOENCODING": "utf-8:backslashreplace"}
    # HOME points at the scratch folder, so tools are told where they are installed.
    for name, folder in (("RUSTUP_HOME", "~/.rustup"), ("PYENV_ROOT", "~/.pyenv")):
        if os.path.isdir(folder := os.path.expanduser(folder)):
            chosen.setdefault(name, folder)
    if settings.threads:
        chosen |= _threads(settings.threads)
    return tuple(sorted((chosen | _asked_for(settings)).items()))


def for_modules() -> Environment:
    # A module that iterates over a set of strings must give the same values in a replay as it did live.
    return tuple(sorted((_inherited(_PYTHON_NAME) | _threads(1) | {"PYTHONHASHSEED": "0"}).items()))


def secrets(settings: Settings) -> list[str]:
    """The values that must appear in no log or result, even where a setting hands them to the job."""
    known = {name: os.environ[name] for name in os.environ if _SECRET.search(name)} | _asked_for(settings)
    return [value for name, value in known.items() if _SECRET.search(name) and _LIKE_A_KEY.fullmatch(value)]


def _inherited(allowed: re.Pattern[str]) -> dict[str, str]:
    chosen = {name: os.environ[name] for name in os.environ if allowed.match(name) and not _SECRET.search(name)}
    if "PYTHONPATH" in chosen:
        chosen["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, chosen["PYTHONPATH"].split(os.pathsep)))
    return chosen | {"PYTHONUSERBASE": site.getuserbase()}


def _threads(count: int) -> dict[str, str]:
    return {f"{library}_NUM_THREADS": str(count) for library in THREAD_VARIABLES} | {
        "VECLIB_MAXIMUM_THREADS": str(count)
    }


def _asked_for(settings: Settings) -> dict[str, str]:
    entries = (entry.partition("=") for entry in settings.env)
    return {name: value if sign else os.environ[name] for name, sign, value in entries if sign or name in os.environ}
