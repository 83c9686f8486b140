import array, bisect, cmath, decimal, graphlib, numbers, random, statistics, time
from collections import ChainMap, OrderedDict, defaultdict
from decimal import Decimal, getcontext
from fractions import Fraction
from types import MappingProxyType, SimpleNamespace

getcontext().prec = 6
SETTINGS = MappingProxyType({"draws": 50})


def evaluate_auxiliary_metrics(program_output):
    started = time.perf_counter()
    values = program_output["values"]
    state = SimpleNamespace(total=Fraction(0))
    for v in values:
        state.total += Fraction(v, 7)
    graph = defaultdict(set)
    for a, b in program_output["edges"]:
        graph[b].add(a)
    rng = random.Random(3)
    random.seed(5)
    recent = OrderedDict.fromkeys(values)
    recent.move_to_end(values[0])
    return {
        "fraction": state.total,
        "decimal": Decimal(sum(values)) / Decimal(7) + Decimal("0.55").quantize(Decimal("0.1"), decimal.ROUND_DOWN),
        "order": list(graphlib.TopologicalSorter(graph).static_order())[-1],
        "bootstrap": statistics.pstdev(rng.choices(values, k=SETTINGS["draws"])) + random.random(),
        "normal": statistics.NormalDist.from_samples(values).cdf(10),
        "rank": bisect.bisect(array.array("i", sorted(values)), 10),
        "phase": cmath.phase(complex(values[0], 1)),
        "first": next(iter(ChainMap({}, recent))),
        "real": isinstance(values[0], numbers.Real) and time.perf_counter() - started < 1000,
    }
