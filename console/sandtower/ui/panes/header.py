"""The top of every page: the fleet in one line, and whatever keeps it from working."""

import time

from sandtower.core.pacing import PaceReading
from sandtower.core.readings import HostLoad
from sandtower.core.text import one_line
from sandtower.core.units import format_cost, format_count, plural
from sandtower.protocol.pushes import Status
from sandtower.ui.draw import tasks as look
from sandtower.ui.draw.line import Line, Span, join, measure, shorten, spread, wrap
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.widgets.line_view import LineLabel

_PACES_SHOWN = 3


class PageHeader(LineLabel):
    """Facts and counts, with troubles beneath. With `advise`, a missing model is among those."""

    def __init__(self, state: ConsoleState, advise: bool) -> None:
        super().__init__(state)
        self._advise = advise

    def draw(self, width: int, height: int) -> list[Line]:
        counts = [*join(self._counts(), " "), Span(" ")]
        facts = self._facts()
        while measure(join(line for _, line in facts)) + measure(counts) >= width and facts:
            facts.remove(max(facts, key=lambda fact: fact[0]))
        lines = [spread(join(line for _, line in facts), counts, width)]
        for trouble in self._troubles(width - 2):
            lines += [[Span(" "), *part] for part in wrap(trouble, width - 2)[:3]]
        return lines

    def _facts(self) -> list[tuple[int, Line]]:
        """Each with its rank: the highest is the first to go on a narrow screen."""
        link = self.link
        facts = [
            (0, [Span(" Sandtower", "accent bold")]),
            (1, [Span("read-only", "bold")] if link.read_only else []),
        ]
        if link.fleet is None or not link.connected:
            word = Span("disconnected", "bad") if link.problem else Span("connecting…", "dim")
            return [*facts, (1, [word])]
        status, summary = link.fleet.status, link.summary
        slots = [Span("slots ", "dim"), Span(f"{status.busy}/{status.slots}", "", "slots")]
        if status.queued:
            slots.append(Span(f" +{status.queued:,} queued", "dim"))
        if status.backend:
            version = ".".join(status.backend.version.split(".")[:2])
            backend = Span(f"{status.backend_name} {version}", "dim")
        elif status.backend_error:
            backend = Span(f"no {status.backend_name}", "bad")
        else:
            backend = Span(f"{status.backend_name} …", "dim")
        tokens = format_count(summary.tokens) + ("" if summary.usage_known else "+")
        cost = format_cost(summary.cost) + ("" if summary.cost_known else " + unknown")
        spent = Span(cost) if summary.cost or summary.cost_known else Span("cost unknown", "dim")
        usage = [(6, [Span(tokens), Span(" tokens", "dim")]), (5, [spent])]
        setting = [(7, [backend]), *self._model(), (3, slots), *_host(status.host)]
        return [*facts, *setting, *usage, (3, look.grade_counts(summary.grades))]

    def _model(self) -> list[tuple[int, Line]]:
        task = self.state.detail.task
        if task and task.spec.outside:
            return [(4, [Span(one_line(f"driven by {task.spec.outside}", 36), "dim")])]
        model = task.spec.model if task else self.state.default_model
        if model is None:
            return []
        name = [Span(one_line(model.name, 28), "dim")]
        if not model.scripted:
            return [(4, name)]
        label = [Span("scripted model", "italic")]
        return [(2, label)] if "scripted" in model.name else [(8, name), (2, label)]

    def _counts(self) -> list[Line]:
        link = self.link
        if link.fleet is None or not link.connected:
            return []
        summary = link.summary
        questions = sum(task.causes[:1] == ["question"] for task in summary.troubled)
        counts = (
            (summary.alarmed, "ALARM", "S", "alarm bold", "attention"),
            (len(link.requests), "APPROVAL", "S", "badge bold", "approvals"),
            (len(summary.stuck), "STUCK", "", "warn bold", "attention"),
            (questions + summary.asking, "QUESTION", "S", "warn bold", "attention"),
            (len(summary.troubled) - questions, "TO TRIAGE", "", "warn", "attention"),
            (link.fleet.status.orphans, "ORPHAN", "S", "warn", "reaper"),
        )
        return [
            [Span(f" {count:,} {word}{ending if count > 1 else ''} ", ink, action)]
            for count, word, ending, ink, action in counts
            if count
        ]

    def _troubles(self, width: int) -> list[Line]:
        link = self.link
        lines = [[Span(problem, "bad")] for problem in self.state.config_problems[:2]]
        if link.problem:
            return [*lines, [Span(f"{link.problem} ", "bad"), *self.keymap.hint("connect")]]
        if link.fleet is None:
            return lines
        status = link.fleet.status
        errors = (status.backend_error, status.journal_error)
        lines += [[Span(link.adviser.reword(error), "bad")] for error in errors if error]
        slowed = [pace for pace in status.endpoints if pace.slowed]
        lines += [shorten(_pace(pace), width) for pace in slowed[:_PACES_SHOWN]]
        if status.held_back and status.busy:
            lines.append(shorten(self._crowding(status), width))
        for group in status.holdups:  # which needs nobody either, as a rule
            lines.append(shorten([Span("≈ ", "accent"), Span(group.describe(), "dim")], width))
        state = self.state
        if self._advise and state.model_problem and not (state.saw_work or state.read_only):
            lines.append([Span(state.model_problem)])
        if self._advise and state.tour:
            lines.append(self._tour(width))
        if status.draining:
            lines.append([Span("Shutting down: tasks stop at their next checkpoint.", "dim")])
        if status.activity:
            activity = [Span("○ ", "accent"), Span(one_line(status.activity), "dim")]
            lines.append(shorten(activity, width))
        return lines

    def _tour(self, width: int) -> Line:
        """What to try on the selected task of the demo, and then where to go next."""
        task, hint = self.state.detail.task, self.keymap.hint
        match (task.name, task.ended) if task else None:
            case "analysis", _:
                now, later = hint("charts", "shows its chart"), "clean-up"
            case "clean-up", False:
                now = [*hint("approvals", "then "), *hint("rehearse", "rehearses its block")]
                later = "a quiz task"
            case "collatz", False:
                now, later = hint("why", "says why it is stuck"), "primes"
            case _ if task and task.spec.grading.is_given:
                now, later = hint("batch", "shows the grades of its batch"), "collatz"
            case _:
                now, later = hint("approvals", "reviews code"), "analysis, clean-up or a quiz task"
        onward = [Span(f"next, select {later}", "dim")]
        return shorten([Span("Demo  ", "accent bold"), *join([now, onward], " · ")], width)

    def _crowding(self, status: Status) -> Line:
        """Like a slowed endpoint, a saturated host needs nobody."""
        vitals, host = self.link.vitals, status.host
        delays = [look.delay(task, vitals.get(task.id)) for task in self.link.summary.working]
        facts = [
            f"{plural(delays.count('starved'), 'task')} starved" if "starved" in delays else "",
            "new tasks held back" if status.queued else "",
            host.describe() if host else "",
        ]
        name = "host recovering" if host and not host.saturated else "host saturated"
        parts = ([Span(fact, "dim")] for fact in facts if fact)
        return join([[Span("≈ ", "accent"), Span(name)], *parts], " · ")


def _host(host: HostLoad | None) -> list[tuple[int, Line]]:
    if host is None:
        return []
    return [
        (4, [Span("host ", "dim"), Span(f"{host.busy:.0f}%", "bold" if host.saturated else "")])
    ]


def _pace(pace: PaceReading) -> Line:
    """It is neither amber nor red, since nothing has failed and nobody is needed."""
    name = [Span("↻ " if pace.trouble else "≈ ", "accent"), Span(one_line(pace.model, 28))]
    facts = [*pace.facts(time.time()), one_line(pace.trouble or "")]
    return join([name, *([Span(fact, "dim")] for fact in facts if fact)], " · ")
