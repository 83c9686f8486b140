"""The result of one evaluation."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue

FailureKind = Literal[
    "invalid", "tests_failed", "error", "timeout", "memory", "crashed", "tampered", "cancelled", "evaluator_error"
]
Interpretation = Literal["higher_better", "lower_better", "neutral"]
Source = Literal["pinned", "generated", "builtin", "none"]

AUX_PREFIX = "aux_"


class Record(BaseModel):
    """A frozen record of finite values."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")


class Failure(Record):
    kind: FailureKind
    message: str
    line: int | None = None
    """The line of the program, where one is known."""


class Insight(Record):
    label: str
    text: str


class Definition(Record):
    name: str
    description: str = ""
    interpretation: Interpretation = "neutral"


class Auxiliary(Record):
    source: Source = "none"
    module: str | None = None
    errors: dict[str, str] = {}
    """Reasons for what is missing, by metric name, or by the step that failed: `module`, `generation`, `output`."""


class Validation(Record):
    passed: bool = False
    penalty: float = 0
    seconds: float = 0


class Verification(Record):
    passed: int = 0
    total: int = 0
    failed: list[str] = []
    penalty: float = 0
    seconds: float = 0


class Performance(Record):
    score: float = 0
    penalty: float = 0
    seconds: float = 0


class Stages(Record):
    validation: Validation = Validation()
    verification: Verification = Verification()
    performance: Performance = Performance()


class Result(Record):
    combined_score: float
    correct: bool
    public_metrics: dict[str, JsonValue] = {}
    private_metrics: dict[str, JsonValue] = {}
    auxiliary_metric_definitions: dict[str, Definition] = {}
    auxiliary: Auxiliary = Auxiliary()
    stages: Stages = Stages()
    failure: Failure | None = None
    insights: list[Insight] = []
    text_feedback: str = ""

    @property
    def penalised(self) -> bool:
        """Whether the score is a penalty, because the evaluator gave none."""
        stages = self.stages
        return bool(stages.validation.penalty or stages.verification.penalty or stages.performance.penalty)

    @property
    def evaluator_broke(self) -> bool:
        """Whether the set-up is at fault, so that the result says nothing about the program."""
        return self.failure is not None and self.failure.kind == "evaluator_error"
