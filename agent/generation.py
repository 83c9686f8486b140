"""Asking a model for a module, trying it, and sending its faults back. No store is involved."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..cache.calls import Call, Message
from ..cache.evaluations import Measurement, Sample
from ..cache.modules import Module
from . import policy
from .models import Model
from .policy import ModuleRefused, Refusal
from .reply import NoModule, extract_module
from .runner import MODULE_ERROR, NOT_RETURNED, Runner, line_naming, measurement_of

ATTEMPTS = 3
_MOST_FAULTS = 10


@dataclass(frozen=True)
class Attempt:
    call: Call
    code: str | None
    refusals: list[Refusal]


@dataclass(frozen=True)
class Generation:
    module: Module | None
    attempts: list[Attempt]
    error: str | None


@dataclass(frozen=True)
class Trial:
    faults: list[Refusal]
    working: int = 0
    """The metrics that the first sample got, if the module is fit to be used in spite of its faults."""


def generate(
    model: Model,
    prompt: str,
    samples: Sequence[Sample],
    runner: Runner,
    *,
    attempts: int = ATTEMPTS,
    on_call: Callable[[Call], None] | None = None,
) -> Generation:
    """A module that passes its trial. If none does, the one with the most working metrics, where any is fit for use."""
    messages = [Message("user", prompt)]
    made: list[Attempt] = []
    best: tuple[int, Module | None] = (0, None)
    for _ in range(attempts):
        call = model.ask(messages)
        if on_call:
            on_call(call)
        if call.error and not call.repairable:
            made.append(Attempt(call, None, []))
            return Generation(best[1], made, None if best[1] else call.error)
        code, module, trial = _examined(call, samples, runner)
        made.append(Attempt(call, code, trial.faults))
        if module:
            module = replace(module, origin="generated", model=model.name)
            if not trial.faults:
                return Generation(module, made, None)
            runner.forget(module)
            best = (trial.working, module) if trial.working >= max(best[0], 1) else best
        messages = [*messages, Message("assistant", call.reply), Message("user", _repair_request(code, trial.faults))]
    if best[1]:
        return Generation(best[1], made, None)
    last = "; ".join(map(str, made[-1].refusals[:3])).rstrip(".")
    tries = f"{len(made)} attempt{'s' * (len(made) > 1)}"
    return Generation(None, made, f"{model.name} gave no usable module in {tries} ({last}). Try another model.")


def _examined(call: Call, samples: Sequence[Sample], runner: Runner) -> tuple[str | None, Module | None, Trial]:
    if call.error:
        return None, None, Trial([Refusal(None, call.error)])
    try:
        code = extract_module(call.reply)
    except NoModule as error:
        return None, None, Trial([Refusal(None, str(error))])
    try:
        module = runner.load(code)
    except ModuleRefused as refused:
        return code, None, Trial(refused.refusals)
    return code, module, try_module(runner, module, samples)


def try_module(runner: Runner, module: Module, samples: Sequence[Sample]) -> Trial:
    """Run a module twice on each sample: its values must be finite, defined, repeatable and quick."""
    faults: list[Refusal] = []
    measured: list[Measurement] = []
    any_correct = any(sample.correct for sample in samples)
    for sample in samples:
        where = f"on the output of {'a correct' if sample.correct else 'an incorrect'} program"
        started = time.monotonic()
        (outcome,) = runner.outcomes(module, [sample.output])
        seconds = time.monotonic() - started
        measured.append(first := measurement_of(module, outcome))
        if failure := outcome.failure:
            faults.append(Refusal(failure.line, f"{failure.message} ({where})"))
            if failure.message in (policy.too_slow(runner.seconds), policy.TOO_LARGE):
                return Trial(faults)
            continue
        started = time.monotonic()
        second = runner.run(module, sample.output)
        if min(seconds, time.monotonic() - started) > runner.seconds / 2:
            return Trial([*faults, Refusal(None, f"it took more than half its limit of {runner.seconds:g} s {where}")])
        if varying := [name for name, value in first.metrics.items() if second.metrics.get(name) != value]:
            cure = "differs between two runs on one output: use no clock, and seed random numbers"
            return Trial([*faults, *(Refusal(line_naming(module.code, name), f"{name} {cure}") for name in varying)])
        # A broken output may well have no finite value to give.
        if sample.correct or not any_correct:
            faults += [
                Refusal(line_naming(module.code, name), f"{'' if name == MODULE_ERROR else f'{name}: '}{why} ({where})")
                for name, why in first.errors.items()
                if why != NOT_RETURNED
            ]
    returned = dict.fromkeys(name for measurement in measured for name in measurement.metrics)
    if measured and not returned and not faults and (any_correct or not module.definitions):
        faults.append(Refusal(None, f"{policy.ENTRY} returned no metrics for any sample output"))
    if undefined := [name for name in returned if name not in module.definitions]:
        faults.append(Refusal(None, f"METRIC_DEFINITIONS has no entry for {', '.join(undefined[:10])}"))
    return Trial(list(dict.fromkeys(faults)), len(measured[0].metrics) if measured else 0)


def _repair_request(code: str | None, faults: Sequence[Refusal]) -> str:
    lines = (code or "").split("\n")
    listed = [
        f"- {fault}" + "".join(f"\n    {text.strip()[:200]}" for text in lines[(fault.line or 1) - 1 : fault.line or 0])
        for fault in faults[:_MOST_FAULTS]
    ]
    closing = "Fix this, and send the whole module again in one fenced Python block."
    return "\n".join(["The module was not accepted:", *listed, "", closing])
