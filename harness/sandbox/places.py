"""The places outside a task that its jobs need: the system, the Python environment and toolchains."""

import functools
import glob
import os
import re
from collections.abc import Iterable, Mapping, Sequence

from ..worker.boot import HARNESS
from ..worker.paths import is_under
from .visibility import readable_parts

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
SHARED_MEMORY = "/dev/shm"

# Not /usr, /opt or /etc whole: projects live there in containers, and so do keys.
_LIBRARIES = "/lib* /usr/lib* /usr/local/lib* /usr/share/zoneinfo /etc/ld.so.* /etc/localtime /nix/store /gnu/store"
_SYSTEM = """
    /bin /sbin /usr/bin /usr/sbin /usr/include /usr/share /usr/*-linux-gnu /proc /sys /snap
    /usr/local/bin /usr/local/sbin /usr/local/include /usr/local/share /usr/local/cuda* /var/cache/fontconfig
    /opt/cuda* /opt/rocm* /opt/intel /opt/nvidia /opt/amazon /opt/OpenBLAS
    /etc/alternatives /etc/passwd /etc/group /etc/nsswitch.conf /etc/hosts /etc/host.conf /etc/hostname
    /etc/resolv.conf /etc/gai.conf /etc/services /etc/protocols /etc/timezone /etc/locale.* /etc/*-release
    /etc/debian_version /etc/mime.types /etc/fonts /etc/matplotlibrc /etc/python* /etc/java* /etc/R /etc/julia
    /etc/perl /etc/OpenCL /etc/ssl/certs /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/ca-trust /etc/crypto-policies
"""
_GIT_SETTINGS = "/etc/gitconfig"
_ACCELERATORS = "/dev/nvidia* /dev/dri /dev/kfd /dev/dxg /dev/accel*"
_TOOLCHAIN_PARTS = """
    bin shims lib lib64 libexec include share ssl pyvenv.cfg conda-meta *-conda*-linux-gnu compiler_compat
    versions version plugins pyenv.d toolchains settings.toml registry nvvm targets
    pkg src api go.env VERSION conf release jmods etc/julia etc/fonts
"""


def _expand(patterns: str, under: str = "") -> list[str]:
    return [path for pattern in patterns.split() for path in glob.glob(os.path.join(glob.escape(under), pattern))]


@functools.cache
def accelerators() -> list[str]:
    return _expand(_ACCELERATORS)


def installed(prefixes: Sequence[str], environment: Mapping[str, str], *, toolchains: bool) -> list[str]:
    """The folders of installed software, as few as cover them all."""
    places = [*_expand(_LIBRARIES), HARNESS, *environment.get("LD_LIBRARY_PATH", "").split(os.pathsep)]
    for prefix in prefixes:
        places += _expand("lib lib64 pyvenv.cfg", prefix)
    if toolchains:
        places += _expand(_SYSTEM) + _git_settings()
        on_path = [os.path.realpath(folder) for folder in environment.get("PATH", "").split(os.pathsep) if folder]
        homes = [os.path.dirname(folder) for folder in on_path if os.path.basename(folder) in ("bin", "shims")]
        homes += [environment[name] for name in ("RUSTUP_HOME", "JAVA_HOME", "GOROOT") if name in environment]
        for home in {*homes, *prefixes}:
            places += _toolchain(home)
        for folder in set(on_path):
            if os.path.isdir(folder) and not is_under(folder, places):
                places += filter(os.path.isfile, readable_parts(folder))
    return fewest(places)


def _git_settings() -> list[str]:
    """git and cargo stop if they can't read this file. On build machines it may hold a token, and stays hidden."""
    try:
        with open(_GIT_SETTINGS, "rb") as file:
            return [] if re.search(rb"(?i)extraheader|password|://[^/\s]+:[^/\s]+@", file.read()) else [_GIT_SETTINGS]
    except OSError:
        return []


def _toolchain(home: str) -> list[str]:
    user = os.path.realpath(os.path.expanduser("~"))
    # These hold a person's files or other projects' source, under the names that toolchains use.
    if home in ("/", "/usr", "/usr/local", user, os.path.join(user, ".local")):
        return _expand("bin lib lib64 include", home)
    if os.path.exists(os.path.join(home, ".env")):
        return _expand("bin lib lib64 pyvenv.cfg", home)
    return _expand(_TOOLCHAIN_PARTS, home)


def fewest(paths: Iterable[str]) -> list[str]:
    """The real paths, less those inside another."""
    kept: list[str] = []
    for path in sorted({os.path.realpath(path) for path in paths if path}, key=lambda path: path.split("/")):
        if not is_under(path, kept[-1:]):
            kept.append(path)
    return kept
