"""The rounded border of a pane, with its labels and its scroll bar."""

from dataclasses import dataclass, field

from sandtower.ui.draw.line import Line, Span, fit, measure, shorten


@dataclass
class Border:
    """A border with a label in each corner. Textual's own has one label on each edge, and
    repaints the whole widget whenever one changes."""

    title: Line
    corner: Line = field(default_factory=list)  # top right
    keys: Line = field(default_factory=list)  # bottom left
    status: Line = field(default_factory=list)  # bottom right
    extent: tuple[float, float] | None = None  # the scroll bar's start and end, from 0 to 1
    ink: str = "faint"

    def around(self, body: list[Line], width: int, height: int) -> list[Line]:
        inner = height - 2
        thumb = self._thumb(inner)
        left, right = Span("│ ", self.ink), Span(" │", self.ink)
        bar = Span(" ┃", "dim" if self.ink == "faint" else self.ink)
        lines = [self._edge("╭╮", self.title, self.corner, width)]
        for y in range(inner):
            line = fit(body[y] if y < len(body) else [], width - 4)
            lines.append([left, *line, bar if y in thumb else right])
        return [*lines, self._edge("╰╯", self.keys, self.status, width)]

    def _thumb(self, height: int) -> range:
        if self.extent is None:
            return range(0)
        start = min(int(self.extent[0] * height), height - 1)
        return range(start, max(round(self.extent[1] * height), start + 1))

    def _edge(self, corners: str, left: Line, right: Line, width: int) -> Line:
        right = _padded(shorten(right, width - 8))
        left = _padded(shorten(left, width - 6 - measure(right)))
        rule = "─" * (width - 4 - measure(left) - measure(right))
        start, end = Span(corners[0] + "─", self.ink), Span("─" + corners[1], self.ink)
        return [start, *left, Span(rule, self.ink), *right, end]


def _padded(label: Line) -> Line:
    return [Span(" "), *label, Span(" ")] if label else []
