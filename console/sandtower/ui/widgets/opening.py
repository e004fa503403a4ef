"""What shows while the rest of the console loads."""

from sandtower.ui.draw.frame import Frame
from sandtower.ui.draw.line import Line, Span, centre
from sandtower.ui.widgets.canvas import Canvas

BRAND = Span(" Sandtower", "accent bold")


class Opening(Canvas):
    def draw(self, width: int, height: int) -> list[Line]:
        body = centre([[Span("Loading…", "dim")]], width - 4, height - 4)
        return [[BRAND], *Frame([]).around(body, width, height - 2)]
