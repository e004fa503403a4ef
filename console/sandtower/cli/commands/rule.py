"""Drafting an approval rule, trying it on past requests, and adding it."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from sandtower.cli import output
from sandtower.cli.commands.approvals import RequestId, find_request, read_text
from sandtower.cli.commands.audit import show_entries
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.core.rules import suggest
from sandtower.core.spec import Rule
from sandtower.core.units import plural
from sandtower.protocol import commands as cmd

RuleFile = Annotated[
    Path,
    Parameter(name="FILE", help="One rule in TOML. `-` reads stdin.", allow_leading_hyphen=True),
]

rule = App(name="rule", help="Draft a rule from a request, preview one, or add one.")


@rule.command
async def draft(request: RequestId, /, *, call: Invocation = PLAIN) -> None:
    """Print the narrowest rule that covers a waiting request. Nothing is saved."""
    from sandtower.settings.config import format_rule

    drafted = suggest(find_request(await call.send(cmd.ListRequests()), request))
    if call.json:
        output.show_json(drafted.model_dump(mode="json", exclude_none=True))
    else:
        output.show_document(format_rule(drafted))


@rule.command
async def preview(file: RuleFile, /, *, call: Invocation = PLAIN) -> None:
    """List the recent requests that a rule would have matched, newest first."""
    matched = await call.send(cmd.PreviewRule(rule=_read_rule(file, call)))
    if call.json:
        output.show_json([entry.model_dump(mode="json") for entry in matched])
        return
    if matched:
        show_entries(matched)
    denied = sum(entry.decision == "denied" for entry in matched)
    output.note(f"It would have matched {plural(len(matched), 'past request')} ({denied} denied).")


@rule.command
async def add(file: RuleFile, /, *, call: Invocation = PLAIN) -> None:
    """Write a rule to config.toml, and give it to the live tasks for their later requests."""
    call.require_writable()
    added = _read_rule(file, call)
    await call.send(cmd.AddRule(rule=added))
    if call.json:
        output.show_json(added.model_dump(mode="json", exclude_none=True))
    else:
        output.show(f'Added the rule "{added.name}". It decides later requests.')


def _read_rule(file: Path, call: Invocation) -> Rule:
    from sandtower.settings.config import parse_rule

    return parse_rule(read_text(file, call.home))
