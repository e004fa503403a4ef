"""The table of commands. Each one's module is loaded only when the command is used."""

import asyncio
import inspect
import itertools

from cyclopts import App, CycloptsError, Group, Parameter
from cyclopts.exceptions import UnknownCommandError, UnknownOptionError

from sandtower import __version__
from sandtower.cli.console import console
from sandtower.core.errors import UsageError
from sandtower.core.text import one_line

# For each section of the help: its commands, each with the module that holds it.
_SECTIONS = {
    "Start tasks": "run:run demo:demo restart:resume restart:retry restart:fork",
    "Look": "look:ps look:show logs:logs look:wait look:why results:files results:export",
    "Approve": "approvals:approvals approvals:approve approvals:deny approvals:grant "
    "approvals:revoke audit:audit",
    "Act": "act:say act:interrupt act:pause act:unpause act:set_ act:cut act:shell act:kill",
    "Clean up": "reap:reap prune:prune",
    "Manage": "supervisor:status supervisor:slots supervisor:shutdown setup:config setup:doctor "
    "setup:probe setup:image setup:completion",
}
_COMMON_FLAGS = ("--read-only", "--json")


def build_app() -> App:
    app = App(
        name="sandtower",
        default_command=console,
        version=__version__,
        help_format="markdown",
        # Text that happens to be valid JSON, such as `[1]`, must stay text.
        default_parameter=Parameter(
            negative=(), json_list=False, json_dict=False, show_default=False
        ),
    )
    for place, (title, commands) in enumerate(_SECTIONS.items()):
        group = Group(title, sort_key=place)
        for order, target in enumerate(commands.split()):
            name = target.partition(":")[2].rstrip("_")
            app.command(f"sandtower.cli.commands.{target}", name=name, group=group, sort_key=order)
    about = Group("About", sort_key=len(_SECTIONS))
    app["--help"].group = app["--version"].group = about
    return app


def execute(arguments: list[str]) -> int:
    app = build_app()
    arguments = _command_first(arguments)
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        raise UsageError(_complaint(error, app, arguments)) from None
    result = command(*bound.args, **bound.kwargs)
    status = asyncio.run(result) if inspect.iscoroutine(result) else result
    return int(status or 0)


def _command_first(arguments: list[str]) -> list[str]:
    """Make `sandtower --read-only ps` mean `sandtower ps --read-only`."""
    flags = list(itertools.takewhile(_COMMON_FLAGS.__contains__, arguments))
    rest = arguments[len(flags) :]
    words = list(itertools.takewhile(lambda word: not word.startswith("-"), rest))
    return [*words, *flags, *rest[len(words) :]]


def _complaint(error: CycloptsError, app: App, arguments: list[str]) -> str:
    chain, _, rest = app.parse_commands(arguments)
    if not chain and rest and not rest[0].startswith("-"):
        error = UnknownCommandError(unused_tokens=list(rest), app=app, verbose=False)
    problem = one_line(str(error).partition("Available commands")[0], 300)
    if isinstance(error, UnknownOptionError) and " " in error.token.value:
        return f"{problem}\nPut `--` before text that starts with a hyphen."
    return f"{problem}\nSee `{' '.join(['sandtower', *chain])} --help`."
