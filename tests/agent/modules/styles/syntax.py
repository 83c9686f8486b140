from math import *
import contextlib, functools, operator, sys, traceback, warnings
from functools import reduce

calls = 0


def counted(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        global calls
        calls += 1
        wrapper.calls += 1
        return function(*args, **kwargs)

    wrapper.calls = 0
    return wrapper


@counted
def scale(x, /, factor=2, *, printed=0):
    return x * factor + printed


@functools.singledispatch
def size(value):
    return 1


@size.register
def _(value: list):
    return sum(map(size, value))


@contextlib.contextmanager
def bounds(values):
    yield min(values), max(values)


def evaluate_auxiliary_metrics(program_output):
    input = list(program_output["values"])
    queue = iter(input)
    whole = first, second = next(queue), next(queue)
    a, (b, *c), d = 1, input, 2
    input[0], input[-1] = input[-1], input[0]
    input[1:3] += [7]
    del input[::5]
    open, closed = [0], set()
    while open:
        closed.add(node := open.pop())
        open += [n for n in (node + 2, node + 3) if n < 20 and n not in closed]
    else:
        ended = True
    with bounds(input) as (low, high), contextlib.suppress(ZeroDivisionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ratio = high / low
    try:
        raise ExceptionGroup("both", [ValueError(1), KeyError(2)])
    except* ValueError as group:
        caught = len(group.exceptions)
    except* KeyError:
        traceback.print_exc()
    print("working on", len(input), file=sys.stderr)
    print(f"{low=:>5} {high!r}", "{0.real} {k[0]}".format(low, k=input))
    sys.setrecursionlimit(5000)
    deep = lambda n: n and 1 + deep(n - 1)
    assert whole == (first, second), "chained assignment ran its value twice"
    return dict(
        chained=first - second + b + len(c),
        reached=len(closed) + ended + caught,
        ratio=locals().get("ratio", -1),
        scaled=scale(*[3], **{"printed": 1}) + scale.calls + calls + len(scale.__name__),
        star=floor(hypot(high, pi)) + min(inf, sys.maxsize, sys.float_info.max) % 7,
        product=reduce(operator.xor, input) + operator.methodcaller("count", 7)(input),
        dispatched=size([input, [1, [2]]]) + deep(2000),
        ünïcode=1_000 + 0b11,
    )


if __name__ == "__main__":
    print(evaluate_auxiliary_metrics({"values": [1, 2, 3]}))
