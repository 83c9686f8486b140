"""From what a job reported to a result. The same report always gives the same score."""

import math
from collections.abc import Container

from .report import Event, Metrics, Report
from .result import Failure, Insight, Performance, Result, Stages, Validation, Verification
from .sandbox.logs import shortened
from .settings import Settings

SETTING_FOR = {"read": "read", "write": "write", "network": "network", "connect": "network", "home": "env"}
_ACTION = {"read": "reading", "write": "writing", "network": "the network:", "connect": "a connection to"}
_VOIDS_THE_SCORE = ("tampered", "evaluator_error")
_MAX_REFUSALS = 3
_MAX_MESSAGE_BYTES = 2_000


def invalid(failure: Failure, settings: Settings, seconds: float) -> Result:
    penalty = settings.invalid_penalty
    return Result(
        combined_score=penalty,
        correct=False,
        stages=Stages(validation=Validation(penalty=penalty, seconds=seconds)),
        failure=failure,
        insights=[Insight(label="invalid", text=failure.message)],
    )


def score(report: Report, settings: Settings, validation: Validation, harmless: Container[Event]) -> Result:
    """`harmless` holds refusals that the evaluator is known to do without."""
    verdict = report.ending.verdict
    failure = _failure(report, harmless)
    given = verdict.score if verdict and not (failure and failure.kind in _VOIDS_THE_SCORE) else None
    verification = _verification(report, settings)
    seconds = report.seconds.get("performance", 0)
    if verification.penalty:
        total, performance = verification.penalty, Performance()
    elif given is not None and math.isfinite(given):
        total, performance = given, Performance(score=given, seconds=seconds)
    else:
        total, performance = settings.failure_penalty, Performance(penalty=settings.failure_penalty, seconds=seconds)
    believed = verdict if verdict and not (failure and failure.kind == "tampered") else None
    metrics = believed.metrics if believed else Metrics()
    return Result(
        combined_score=total,
        correct=failure is None,
        public_metrics=metrics.public,
        private_metrics=metrics.private,
        stages=Stages(validation=validation, verification=verification, performance=performance),
        failure=failure and failure.model_copy(update={"message": shortened(failure.message, _MAX_MESSAGE_BYTES)}),
        insights=_insights(report, failure),
        text_feedback=believed.feedback if believed else "",
    )


def refusals(report: Report) -> list[Event]:
    return [event for event in report.events if event.kind in SETTING_FOR]


def _failure(report: Report, harmless: Container[Event]) -> Failure | None:
    verdict, failure = report.ending.verdict, report.ending.failure
    if failure and failure.kind == "cancelled":
        return failure
    if tampering := [event.text for event in report.events if event.kind == "tampered"]:
        return Failure(kind="tampered", message=f"The program {tampering[0]}.")
    raised = [event for event in report.events if event.kind in ("raised", "exited")]
    blocked = [event for event in refusals(report) if event.who == "evaluator" and event not in harmless]
    # An evaluator that swallows a refusal tends to answer "incorrect", or 0.
    failed = verdict is None or not verdict.correct or not verdict.score
    if blocked and failed and not raised and not (failure and failure.kind in ("timeout", "memory")):
        return Failure(kind="evaluator_error", message=_refusal_text(blocked[0]))
    failure = failure or _failed_tests(report) or _verdict_failure(report, raised)
    own = [event for event in refusals(report) if event.who == "program"]
    if failure and own:
        return failure.model_copy(update={"message": f"{failure.message}\n{_refusal_text(own[0])}"})
    return failure


def _failed_tests(report: Report) -> Failure | None:
    failed = [test for test in report.tests if test.reason is not None]
    if not failed:
        return None
    reasons = dict.fromkeys(test.reason for test in failed if test.reason)
    names = ", ".join(test.test for test in failed)
    lines = [f"{len(failed)} of {failed[0].total} tests failed: {names}", *list(reasons)[:2]]
    return Failure(kind="tests_failed", message="\n".join(lines))


def _verdict_failure(report: Report, raised: list[Event]) -> Failure | None:
    verdict = report.ending.verdict
    if verdict is None:
        return Failure(kind="crashed", message="The evaluation ended with no result.")
    if verdict.correct and verdict.score is None:
        return Failure(kind="evaluator_error", message="The evaluator called the program correct, and gave no score.")
    if verdict.score is not None and not math.isfinite(verdict.score):
        return Failure(kind="error", message=f"The score is {verdict.score}. {verdict.reason}".strip())
    if verdict.correct:
        return None
    if not raised:
        return Failure(kind="error", message=verdict.reason or "The evaluator judged the program incorrect.")
    last = raised[-1]
    more = f"\nThe evaluator says: {verdict.reason}" if verdict.reason[:100] not in last.text else ""
    return Failure(kind="crashed" if last.kind == "exited" else "error", message=last.text + more, line=last.line)


def _verification(report: Report, settings: Settings) -> Verification:
    """Tests that never ran count as failed, so a crash can't outrank a program that passed more."""
    passed = sum(test.reason is None for test in report.tests)
    total = max(report.tests[0].total, len(report.tests)) if report.tests else 0
    stopped = report.stage != "performance"
    return Verification(
        passed=passed,
        total=total,
        failed=[test.test for test in report.tests if test.reason is not None],
        penalty=settings.failure_penalty * (2 - (passed / total if total else 0)) if stopped else 0,
        seconds=report.seconds.get("verification", 0),
    )


def _insights(report: Report, failure: Failure | None) -> list[Insight]:
    insights = [Insight(label=failure.kind, text=shortened(failure.message, _MAX_MESSAGE_BYTES))] if failure else []
    raised = [event.text for event in report.events if event.kind == "raised"]
    # Many evaluators swallow the exception, answer 0 and report no error.
    if raised and not failure and report.ending.verdict and report.ending.verdict.score == 0:
        insights.append(Insight(label="raised", text=f"The program raised {raised[-1]}"))
    if report.ending.output.holds_nan:
        insights.append(Insight(label="nan", text="The output holds NaN, which passes many checks unnoticed."))
    texts = dict.fromkeys(_refusal_text(event) for event in refusals(report))
    fresh = [text for text in texts if not (failure and text in failure.message)]
    insights += [Insight(label="sandbox", text=text) for text in fresh[:_MAX_REFUSALS]]
    if failure and not texts and "Permission denied" in failure.message:
        hint = "If the sandbox refused this, the `read` or `write` setting allows it. `auxeval doctor` can tell."
        insights.append(Insight(label="sandbox", text=hint))
    return insights


def _refusal_text(event: Event) -> str:
    if event.kind == "home":
        cure = "Add HOME to the `env` setting, and the path to `read`"
        return f"The {event.who} looked for ~/{event.text}, but a job has an empty HOME of its own. {cure}."
    setting = SETTING_FOR[event.kind]
    cure = (
        "Set `network = true`"
        if setting == "network"
        else f"Add the path, or a folder above it, to the `{setting}` setting"
    )
    return f"The sandbox refused the {event.who} {_ACTION[event.kind]} {event.text}. {cure} to allow it."
