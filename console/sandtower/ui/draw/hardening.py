"""What may be said of a sandbox's hardening. All of it comes from the task's receipt."""

from sandtower.core.readings import Check
from sandtower.core.state import Task
from sandtower.ui.draw.line import Line, Span, join


def held(task: Task, setting: str) -> str | None:
    """A setting's value, if it was read back and found to be as asked."""
    return next((c.found for c in _checks(task) if c.setting == setting and c.ok), None)


def hardening_line(task: Task) -> Line:
    if task.alarms:
        return [Span(f"▲ {task.alarms[-1]}", "bad bold")]
    checks = _checks(task)
    if wrong := [check.setting for check in checks if check.ok is False]:
        return [Span(f"✗ not as asked: {', '.join(wrong)}", "bad")]
    verified = sum(check.ok is True for check in checks)
    if not verified:
        return [Span("? not verified")]
    weaker = len(task.receipt.weaker) if task.receipt else 0
    caveats = {"weaker": weaker, "unreadable": len(checks) - verified}
    if named := [[Span(f"{count} {word}")] for word, count in caveats.items() if count]:
        return join([[Span(f"✓ {verified} verified", "good")], *named], "  ")
    claims = {
        "non-root": held(task, "user") not in (None, "0"),
        "read-only": held(task, "root file system") == "read-only",
        "no caps": held(task, "capabilities") == "none",
    }
    words = ([Span(word, "dim")] for word, holds in claims.items() if holds)
    return join([[Span("✓ verified", "good")], *words])


def _checks(task: Task) -> tuple[Check, ...]:
    return task.receipt.checks if task.receipt else ()
