"""The steps that a report's transcript shows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from sandtower.core import events as ev
from sandtower.core.steps import Narrator, Step, StepKind

# A report gives the prompt, the inputs, the origin and the sandbox in sections of their own.
_LEFT_OUT: tuple[StepKind, ...] = ("task", "inputs", "origin", "sandbox")


def tell(events: Iterable[ev.Event]) -> Iterator[Step]:
    narrator = Narrator()
    for event in events:
        for step in narrator.tell(event):
            if step.kind == "ending":
                # An error can be long, so it goes under the line. The answer has its own section.
                yield replace(step, reason="", body=step.reason)
            elif step.kind not in _LEFT_OUT and not step.repeated:
                yield step
