"""The selected task's sandbox: its figures against its limits, and its hardening."""

import time
from collections.abc import Callable

from sandtower.core.readings import Sample
from sandtower.core.state import Task
from sandtower.core.units import format_duration, format_size, plural
from sandtower.protocol.pushes import Vitals
from sandtower.ui.draw import tasks as look
from sandtower.ui.draw.border import Border
from sandtower.ui.draw.hardening import hardening_line
from sandtower.ui.draw.line import Line, Span, fit, join, measure, tint
from sandtower.ui.draw.meters import gauge, pressure, sparkline
from sandtower.ui.widgets.pane import Pane

_FIGURES = 28  # the cells of a line that are not its graph


class SandboxPanel(Pane, can_focus=False):
    """Meters for the selected task, with a line each for its network and its hardening."""

    def body(self, width: int, height: int) -> list[Line]:
        task = self.state.detail.task
        if task is None:
            return self.notice(width, height, "The selected task's sandbox shows here.")
        if task.container is None:
            return self.notice(width, height, "It had none." if task.ended else "None yet.")
        vitals = self.link.vitals.get(task.id) or Vitals()
        sample = self._sample(task)
        lines = [*self._meters(task, sample, width - _FIGURES), _network(task, vitals, width)]
        if sample is None or look.is_stale(sample):
            lines = [tint(line, "dim") for line in lines]
        return [*lines, hardening_line(task)]

    def border(self, width: int) -> Border:
        task, border = self.state.detail.task, Border(self.heading("Sandbox"))
        if task and task.container:
            border.corner = _condition(task, self._sample(task))
            border.status = join(([Span(word, "accent")] for word in look.opt_ins(task)), " ")
            border.ink = "bad" if task.alarms and not task.ended else "faint"
        return border

    def _sample(self, task: Task) -> Sample | None:
        vitals = self.link.vitals.get(task.id)
        return vitals.sample if vitals and not task.ended else None

    def _meters(self, task: Task, sample: Sample | None, room: int) -> list[Line]:
        box, peaks = task.spec.sandbox, task.peaks
        history = list(self.state.detail.samples.value or ())
        if task.ended:
            history = history[:: len(history) // max(room, 1) + 1]
        cpus, memories = [s.cpu for s in history], [s.memory for s in history]
        pids, disks = [s.pids or 0 for s in history], [s.disk or 0 for s in history]

        def meter(
            name: str,
            now: float | None,
            limit: float,
            past: list[float] | list[int],
            peak: float,
            show: Callable[[float], str],
        ) -> Line:
            ink = "" if name == "cpu" else pressure(now or 0, limit)
            figure = [Span("-" if now is None else show(now), ink), Span(f"/{show(limit)}", "dim")]
            graph = sparkline(past, limit, room, ink or "accent")
            if name in ("pids", "disk"):
                graph = gauge(now or 0, limit, room)
            top = [Span("  peak", "dim"), Span(f"{show(max([peak, *past])):>5}", "dim")]
            return [Span(f"{name:<5}", "dim"), *graph, *fit(figure, 12, right=True), *top]

        now = sample.model_dump() if sample else {}
        return [
            meter("cpu", now.get("cpu"), box.cpus * 100, cpus, peaks.cpu, "{:.0f}%".format),
            meter("mem", now.get("memory"), box.memory, memories, peaks.memory, format_size),
            meter("pids", now.get("pids"), box.pids, pids, peaks.pids, "{:.0f}".format),
            meter("disk", now.get("disk"), box.workspace, disks, peaks.disk, format_size),
        ]


def _condition(task: Task, sample: Sample | None) -> Line:
    if task.ended:
        return [Span("gone", "dim")]
    if sample is None:
        return [Span("no figures yet", "dim")]
    if look.is_stale(sample):
        return [Span(f"stale: {format_duration(int(time.time() - sample.at))} old", "italic")]
    if sample.throttled and sample.throttled >= 1:
        ink = "bold" if sample.throttled >= 50 else "dim"
        return [Span(f"throttled {sample.throttled:.0f}%", ink)]
    return []


def _network(task: Task, vitals: Vitals, width: int) -> Line:
    received = sum(host.received for host in vitals.traffic)
    sent = sum(host.sent for host in vitals.traffic)
    sockets = vitals.sample.sockets if vitals.sample else None
    facts = [
        [Span(task.spec.network.mode)],
        [] if task.ended else [Span(f"{format_size(received)} in, {format_size(sent)} out", "dim")],
        [Span(f"{len(task.blocked)} blocked", "bad")] if task.blocked else [],
        [] if sockets is None else [Span(plural(sockets, "socket"), "dim")],
    ]
    label = Span("net  ", "dim")
    if measure(join(facts, " · ")) > width - label.cells:
        facts.pop()
    return [label, *join(facts, " · ")]
