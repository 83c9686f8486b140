"""`auxeval shinka`."""

import typer

app = typer.Typer(help="Run ShinkaEvolve with auxeval switched on.", no_args_is_help=True)

# Every argument belongs to ShinkaEvolve's command, --help too.
_PASS_ON: dict[str, object] = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


@app.command(context_settings=_PASS_ON)
def run(context: typer.Context) -> None:
    """shinka_run, with the same arguments."""
    from ..integrations import shinka_commands

    raise typer.Exit(shinka_commands.run(context.args))


@app.command(context_settings=_PASS_ON)
def launch(context: typer.Context) -> None:
    """shinka_launch, with the same arguments."""
    from ..integrations import shinka_commands

    shinka_commands.launch(context.args)
