"""The libraries, built-ins and attributes that a metric module may use."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


WHOLE_LIBRARIES = _names("""
    __future__ abc array ast base64 binascii bisect calendar cmath collections collections.abc colorsys copy
    csv dataclasses datetime decimal difflib enum fractions functools graphlib hashlib heapq itertools json json.decoder
    keyword math numbers operator pprint random re statistics string struct textwrap token tokenize typing unicodedata
    zlib
    numpy numpy.char numpy.dtypes numpy.emath numpy.exceptions numpy.fft numpy.lib numpy.lib.array_utils
    numpy.lib.recfunctions numpy.lib.scimath numpy.lib.stride_tricks numpy.linalg numpy.ma numpy.random numpy.rec
    numpy.strings numpy.typing scipy
""")

PACKAGES = _names("""
    numpy.polynomial scipy.cluster scipy.constants scipy.differentiate scipy.fft scipy.fftpack scipy.integrate
    scipy.interpolate scipy.linalg scipy.ndimage scipy.optimize scipy.signal scipy.sparse scipy.spatial scipy.special
    scipy.stats
""")
"""Allowed with their public submodules."""

PARTS_OF_LIBRARIES = {
    "bz2": _names("compress decompress BZ2Compressor BZ2Decompressor"),
    "contextlib": _names("""
        AbstractContextManager ContextDecorator ExitStack closing contextmanager nullcontext suppress
    """),
    "gzip": _names("compress decompress"),
    "io": _names("BytesIO StringIO"),
    "logging": _names("""
        CRITICAL DEBUG ERROR INFO NOTSET WARN WARNING Formatter Logger NullHandler StreamHandler basicConfig critical
        debug error exception getLogger info log warning
    """),
    "lzma": _names("compress decompress"),
    "sys": _names("""
        byteorder exc_info float_info getrecursionlimit getsizeof int_info intern maxsize maxunicode setrecursionlimit
        stderr stdlib_module_names stdout version_info
    """),
    "time": _names("monotonic monotonic_ns perf_counter perf_counter_ns process_time time time_ns"),
    "traceback": _names("format_exc format_exception_only print_exc"),
    "types": _names("GeneratorType MappingProxyType NoneType SimpleNamespace"),
    "warnings": _names("catch_warnings filterwarnings resetwarnings simplefilter warn"),
}

# Within the libraries above, these reach files or processes, run text as code, or change the library for good.
_WITHHELD = _names("""
    numpy.conftest numpy.core numpy.ctypeslib numpy.distutils numpy.f2py numpy.fromfile numpy.fromregex
    numpy.genfromtxt numpy.get_include numpy.info numpy.load numpy.loadtxt numpy.memmap numpy.save numpy.savetxt
    numpy.savez numpy.savez_compressed numpy.show_config numpy.show_runtime numpy.testing numpy.lib.add_docstring
    numpy.lib.add_newdoc numpy.lib.format numpy.lib.npyio numpy.random.set_bit_generator numpy.rec.fromfile
    scipy.LowLevelCallable scipy.datasets scipy.io scipy.misc scipy.show_config scipy.sparse.load_npz
    scipy.sparse.save_npz scipy.special.seterr scipy.fft.register_backend scipy.fft.set_global_backend
    numpy.polynomial.set_default_printstyle calendar.setfirstweekday
    csv.field_size_limit csv.register_dialect csv.unregister_dialect decimal.DefaultContext hashlib.file_digest
    random.SystemRandom string.Formatter tokenize.open typing.ForwardRef typing.get_type_hints
""")
_WITHHELD_EVERYWHERE = _names("bltns builtins ctypes importlib inspect main os pickle subprocess sys test tests")

WITHHELD_BUILTINS = _names("breakpoint compile copyright credits eval exec exit globals help input license open quit")

_OPERATORS = "add and divmod floordiv lshift matmul mod mul or pow rshift sub truediv xor"
_SPECIAL_NAMES = frozenset(
    f"__{name}__"
    for name in [
        *(prefix + name for name in _OPERATORS.split() for prefix in ("", "r", "i")),
        *_names("""
            abs all annotations array author bool bytes call cause ceil class class_getitem complex contains context
            copy dataclass_fields debug deepcopy delitem doc enter eq exit float floor format ge getitem gt hash index
            init init_subclass int invert iter le len lt members missing module name ne neg new next pos post_init
            qualname repr reversed round setattr setitem slots str trunc version
        """),
    ]
)
_PUBLIC_DESPITE_UNDERSCORE = _names("_asdict _attributes _field_defaults _fields _make _name_ _replace _value_")
_FRAME_ATTRIBUTES = _names("""
    ag_code ag_frame cr_code cr_frame f_back f_builtins f_code f_globals f_locals gi_code gi_frame tb_frame
""")
_OUTSIDE_ATTRIBUTES = _names("cffi ctypes dump tofile")


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def is_library(path: str) -> bool:
    """Whether a module may import this dotted name."""
    if path in WHOLE_LIBRARIES or path in PARTS_OF_LIBRARIES or path in PACKAGES:
        return True
    parent, _, name = path.rpartition(".")
    return ".".join(path.split(".")[:2]) in PACKAGES and is_library(parent) and is_member(parent, name)


def is_member(library: str, name: str) -> bool:
    """Whether a module may use this name from an allowed library."""
    if library in PARTS_OF_LIBRARIES:
        return name in PARTS_OF_LIBRARIES[library]
    if name.startswith("_"):
        return name in _SPECIAL_NAMES
    return name not in _WITHHELD_EVERYWHERE and f"{library}.{name}" not in _WITHHELD


def is_attribute(name: str, *, own: bool) -> bool:
    """Whether a module may use this attribute of an object. `own` says that the module itself defines it."""
    if is_special(name):
        return name in _SPECIAL_NAMES
    if name in _FRAME_ATTRIBUTES:
        return False
    return own or name in _PUBLIC_DESPITE_UNDERSCORE or not (name.startswith("_") or name in _OUTSIDE_ATTRIBUTES)


def import_refusal(path: str) -> str:
    return f"importing {path} is not allowed: use the pure standard library, numpy and scipy's computing parts"


def use_refusal(what: str) -> str:
    return f"{what} is not allowed: a metric module can't reach files, processes or the interpreter's internals"


def change_refusal(what: str) -> str:
    return f"changing {what} is not allowed: libraries are shared, so keep the value in a variable of your own"
