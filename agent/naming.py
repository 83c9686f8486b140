"""A metric's name keeps its meaning within a task: a new version that gives it another gets a new name."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..cache.evaluations import Measurement, Sample
from ..cache.modules import Module
from ..harness.result import AUX_PREFIX
from . import policy
from .runner import Runner

SAMPLES = 16
"""Outputs on which two versions must agree for a name to be kept."""

_RENAMING = """

# Earlier versions gave these names another meaning.
{names} = {mapping!r}
{original} = evaluate_auxiliary_metrics
METRIC_DEFINITIONS = {{{names}.get(key, key): value for key, value in METRIC_DEFINITIONS.items()}}


def evaluate_auxiliary_metrics(program_output):
    return {{{names}.get(key, key): value for key, value in {original}(program_output).items()}}
"""


def with_stable_names(runner: Runner, module: Module, earlier: Sequence[Module], samples: Sequence[Sample]) -> Module:
    """The module, with `_v2` or higher on each metric that disagrees with the first module to use its name."""
    if any(other.id == module.id for other in earlier):
        return module
    holders = {name: other for other in reversed(earlier) for name in other.definitions}
    measured: dict[str, list[Measurement]] = {}

    def values(source: Module, name: str) -> list[float | None]:
        if source.id not in measured:
            measured[source.id] = list(runner.run_many(source, [sample.output for sample in samples]))
        return [measurement.metrics.get(name) for measurement in measured[source.id]]

    def fits(name: str, candidate: str) -> bool:
        if candidate != name and candidate in module.definitions:
            return False
        if (holder := holders.get(candidate)) is None:
            return True
        pairs = zip(values(module, name), values(holder, candidate), strict=True)
        agreed = [math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-12) for a, b in pairs if a is not None and b is not None]
        return all(agreed) if agreed else module.definitions[name] == holder.definitions[candidate]

    renamed: dict[str, str] = {}
    for name in module.definitions:
        candidates = itertools.chain([name], (f"{name[: policy.MAX_NAME - 6]}_v{n}" for n in itertools.count(2)))
        if (chosen := next(candidate for candidate in candidates if fits(name, candidate))) != name:
            renamed[name] = chosen
    if not renamed:
        return module
    runner.forget(module)
    loaded = runner.load(module.code + _renaming(module, renamed))
    return replace(module, id=loaded.id, code=loaded.code, definitions=loaded.definitions)


def _renaming(module: Module, renamed: Mapping[str, str]) -> str:
    """The new names are part of the code, so that an exported module has them too."""
    mapping = {old.removeprefix(AUX_PREFIX): new.removeprefix(AUX_PREFIX) for old, new in renamed.items()}
    if AUX_PREFIX in module.code:
        mapping |= renamed
    # With the id in them, these names differ from those of a renaming that the model copied from an earlier version.
    return _RENAMING.format(names=f"NAMES_{module.id}", original=f"evaluate_{module.id}", mapping=mapping)
