import copy
import functools
from abc import ABC, ABCMeta, abstractmethod
from dataclasses import asdict, astuple, dataclass, field, fields, replace
from enum import Enum, IntFlag, auto
from typing import ClassVar, Generic, NamedTuple, Protocol, TypedDict, TypeVar

__all__ = ["evaluate_auxiliary_metrics"]
__version__ = "1.0"
T = TypeVar("T")


class Key(str, Enum):
    SPAN = "span"


class Side(IntFlag):
    LEFT = auto()
    LOW = auto()


class Row(TypedDict):
    total: float


class Sized(Protocol):
    def __len__(self) -> int: ...


class Pair(NamedTuple):
    low: float
    high: float = 1.0


@functools.total_ordering
@dataclass(frozen=True, slots=True)
class Vec:
    x: float
    y: float
    norm: float = field(init=False, compare=False)
    DIMENSIONS: ClassVar[int] = 2

    def __post_init__(self):
        object.__setattr__(self, "norm", (self.x**2 + self.y**2) ** 0.5)

    def __add__(self, other):
        return self.__class__(self.x + other.x, self.y + other.y)

    def __radd__(self, other):
        return self if other == 0 else NotImplemented

    def __lt__(self, other):
        return self.norm < other.norm


class Metric(ABC):
    registry = []

    def __init_subclass__(cls, weight=1, **kwargs):
        super().__init_subclass__(**kwargs)
        cls.weight = weight
        Metric.registry.append(cls)

    @abstractmethod
    def _evaluate(self, vectors): ...


class Longest(Metric, weight=3):
    def _evaluate(self, vectors):
        return max(vectors).norm * self.weight


class Stack(Generic[T], metaclass=ABCMeta):
    def __init__(self):
        self.__items: list[T] = []
        self._pushes = 0

    def push(self, item):
        self.__items.append(item)
        self._pushes += 1

    def __len__(self):
        return len(self.__items)

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        return False

    @functools.cached_property
    def top(self):
        return self.__items[-1]

    def _metric_pushes(self):
        return self._pushes


@dataclass
class Totals:
    count: int = 0
    seen: list = field(default_factory=list)


def evaluate_auxiliary_metrics(program_output):
    vectors = [Vec(*p) for p in program_output["points"].tolist()]
    totals = Totals()
    with Stack[Vec]() as stack:
        for v in vectors:
            stack.push(v)
            totals.count += 1
    setattr(totals, "count", totals.count * 2)
    pair = Pair(min(vectors).norm)._replace(high=max(vectors).norm)
    return {
        Key.SPAN: pair.high - pair.low,
        "sum_norm": sum(vectors).norm,
        "flags": sum(Side.LEFT * (v.x < 0.5) | Side.LOW * (v.y < 0.5) for v in vectors),
        "registered": sum(cls()._evaluate(vectors) for cls in Metric.registry),
        "pushes": getattr(stack, "_metric_" + "pushes")() + len(stack) + stack.top.x,
        "count": vars(totals)["count"] + totals.__dict__["count"] + asdict(copy.deepcopy(totals))["count"],
        "fields": len(fields(Vec)) + len(astuple(replace(totals, count=1))) + len(Side.__members__),
        **pair._asdict(),
    }
