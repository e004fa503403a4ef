"""The Receipt tab: the hardening as it was read back, and all that the task opted in to."""

from collections.abc import Mapping

from sandtower.core.outside import NOT_COUNTED, facts_of_driver
from sandtower.core.readings import SHARED_SESSION, WEAKER
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.core.units import format_cost, format_count, format_duration, format_size
from sandtower.ui.draw.line import Line, Span
from sandtower.ui.draw.rows import Row, labelled, subheading
from sandtower.ui.panes.tabs import DetailTab
from sandtower.ui.widgets.pager import Pager

_MARKS = {True: Span("✓ ", "good"), False: Span("✗ ", "bad"), None: Span("? ", "dim")}
_LABEL = 20


class ReceiptTab(DetailTab, Pager):
    """The selected task's alarms, hardening, opt-ins and use."""

    NAME = "Receipt"
    HINTS = (*Pager.HINTS, "next_tab")

    def body(self, width: int, height: int) -> list[Line]:
        if (task := self.subject) is None:
            return self.notice(width, height, "The selected task's receipt shows here.")
        rows = [Row([Span(alarm, "bad bold")], [Span("▲ ", "bad")]) for alarm in task.alarms]
        rows += _hardening(task) + _opt_ins(task) + _use(task)
        self.viewport.sections = [rows if task.alarms else rows[1:]]
        return super().body(width, height)


def _hardening(task: Task) -> list[Row]:
    rows = subheading("Hardening, as read back")
    if (receipt := task.receipt) is None:
        return [*rows, Row([Span("There has been no sandbox to read yet.", "dim")])]
    for check in receipt.checks:
        found = [Span(check.found, "bad" if check.ok is False else "")]
        if not check.ok:
            found.append(Span(f"  asked for {check.expected}", "dim"))
        rows.append(Row(found, [_MARKS[check.ok], Span(f"{check.setting:<{_LABEL - 3}} ", "dim")]))
    if receipt.weaker:
        rows += subheading(WEAKER)
        rows += [Row([Span(one_line(text, 1000))], [Span("- ", "dim")]) for text in receipt.weaker]
    facts = {
        "container": task.container,
        "node": one_line(receipt.node),
        "image": receipt.image,
        "digest": receipt.digest,
        "runtime": receipt.runtime,
    }
    return rows + _facts("Image", facts)


def _opt_ins(task: Task) -> list[Row]:
    spec, box = task.spec, task.spec.sandbox
    mounts = (
        f"{m.source} at {m.target}, {'writable' if m.writable else 'read-only'}" for m in box.mounts
    )
    network = spec.network
    facts = {
        "standing approval": task.grant and f"the rest of this {task.grant}",
        "approval": None if spec.approval.mode == "ask" else spec.approval.mode,
        "rules": ", ".join(f"{rule.name} ({rule.action})" for rule in spec.approval.rules),
        "network": None if network.mode == "none" else " ".join((network.mode, *network.allow)),
        "mounts": "; ".join(mounts),
        "variables": ", ".join(box.env),
        "GPUs": box.gpus,
        "runtime": box.runtime,
        "kernel": SHARED_SESSION if box.kernel else None,
        "setup": spec.setup,
        "team": spec.team.target if spec.team else None,
        "host tools": ", ".join(tool.target for tool in spec.tools),
        "MCP servers": ", ".join(server.name for server in spec.mcp),
    }
    return _facts("Opt-ins", facts if any(facts.values()) else {"none": " "})


def _use(task: Task) -> list[Row]:
    budget, peaks = task.spec.budget, task.peaks
    token_limit = f" of {format_count(budget.token_budget)}" if budget.token_budget else ""
    cost_limit = f" of {format_cost(budget.cost_budget)}" if budget.cost_budget else ""
    facts = {
        "task": f"{task.id} in batch {task.batch}",
        **facts_of_driver(task),
        "turns": f"{task.turns} of {budget.max_turns}",
        "tokens": format_count(task.tokens) + token_limit,
        "context window": str(task.window) if task.window else None,
        "cost": format_cost(task.cost) + cost_limit,
        "working time": f"{format_duration(task.worked)} of {format_duration(budget.time_limit)}",
        "time for a block": format_duration(budget.block_timeout),
        "peaks": f"{peaks.cpu:.0f}% CPU, {format_size(peaks.memory)} memory, "
        f"{peaks.pids} processes, {format_size(peaks.disk)} disk",
    }
    if task.spec.outside:
        facts |= {"turns": str(task.turns), "tokens": NOT_COUNTED, "cost": None}
    return _facts("Use", facts)


def _facts(title: str, facts: Mapping[str, str | None]) -> list[Row]:
    return subheading(title) + labelled({f"  {k}": v for k, v in facts.items()}, _LABEL)
