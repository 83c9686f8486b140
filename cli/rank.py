"""`auxeval metrics rank`."""

from .replay import ModuleChoice, RunChoice
from .shared import Json, TaskName, print_json, print_table, say, with_settings_of


@with_settings_of("sandbox")
def rank(
    task: TaskName,
    module: ModuleChoice = None,
    run: RunChoice = None,
    as_json: Json = False,
    *,
    settings: dict[str, object],
) -> None:
    """Judge each metric on the stored outputs: informative, unclear, duplicate, constant or failing."""
    from dataclasses import asdict

    from ..agent import ranking
    from ..agent.offline import Replay
    from .progress import tracked

    with Replay(task, module, run=run, sandbox=bool(settings.get("sandbox", True))) as replayed:
        rows = list(tracked(replayed.rows(), len(replayed), "Replaying"))
    verdicts = ranking.rank(rows, replayed.module.definitions)
    if as_json:
        for ranked in verdicts:
            print_json(asdict(ranked) | {"module": replayed.module.id})
        return
    say(f"Module {replayed.module.id} on {len(rows):,} outputs of {task}.\n")
    print_table(
        ["metric", "verdict", "correlation", "separation", "gain", "reason"],
        ([ranked.metric, ranked.verdict, *ranking.figures(ranked), ranked.reason] for ranked in verdicts),
    )
    say(f"\n{ranking.LEGEND}")
