"""One file's part of a patch, and the plan for applying a whole one."""

import re
from dataclasses import replace
from typing import Self

from sandtower.core.changes import ApplyPlan
from sandtower.core.text import one_line
from sandtower.ui.draw.line import Line, Span
from sandtower.ui.draw.rows import Listing, Row

_INKS = {"+": "added", "-": "removed", "@": "accent", "\\": "dim"}
_FIRST_HUNK = re.compile(r"^@@ ", re.MULTILINE)
_LINE_WITHOUT_CR = re.compile(r"^[-+ ].*(?<!\r)$", re.MULTILINE)


class PatchListing(Listing):
    """The hunks of a diff, of any size. Like any listing, it styles only the rows in view."""

    @classmethod
    def of(cls, patch: str) -> Self:
        """It goes through the whole text once, so call it in a thread."""
        first = _FIRST_HUNK.search(patch)
        hunks = patch[first.start() :] if first else ""
        # Carriage returns are shown only where they tell lines apart.
        if "\r\n" in hunks and not _LINE_WITHOUT_CR.search(hunks):
            hunks = hunks.replace("\r\n", "\n")
        listing = cls(hunks)
        len(listing)  # which splits it into rows
        return listing

    def _row(self, index: int) -> Row:
        row = super()._row(index)
        ink = _INKS.get(self._lines[self.line_of(index)][:1], "")
        body = [span if span.ink else Span(span.text, ink) for span in row.body]
        return replace(row, body=body)


def plan_lines(plan: ApplyPlan) -> list[Line]:
    """The conflicts if there are any, since nothing is applied then, or else the steps."""
    if plan.conflicts:
        return [
            [Span(f"✗ {one_line(conflict.path)}", "bad"), Span(f"  {one_line(conflict.reason)}")]
            for conflict in plan.conflicts
        ]
    return [[Span(f"{step.action:<14}", "dim"), Span(one_line(step.path))] for step in plan.steps]
