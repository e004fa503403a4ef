"""A task's steps, laid out as the sections of the console's transcript."""

from dataclasses import replace

from sandtower.core import events as ev
from sandtower.core.passages import Passage, split_text
from sandtower.core.steps import RUNNER, Narrator, Step, StepKind
from sandtower.core.text import one_line
from sandtower.ui.draw.diff import Diff
from sandtower.ui.draw.line import Line, Span, join
from sandtower.ui.draw.picture import PictureSection
from sandtower.ui.draw.prose import ProseListing
from sandtower.ui.draw.rows import Fold, Listing, Row, Section
from sandtower.ui.draw.tasks import GRADE_LOOKS, LOOKS, clock_time

INDENT = [Span("  ")]
CODE = [Span("  ▏ ", "accent")]
OUTPUT = [Span("  ▏ ", "faint")]
# Copying finds output by the identity of its gutter, so side text needs a list of its own.
_SIDE_TEXT = list(OUTPUT)

# The sign and the ink of each step that is a single remark.
_REMARKS: dict[StepKind, tuple[str, str]] = {
    "inputs": ("+", "dim"),
    "origin": ("↳", "dim"),
    "compaction": ("≡", ""),
    "retry": ("↻", "dim"),
    "host_request": ("→", "dim"),
    "host_decision": ("→", "dim"),
    "blocked": ("⊘", "bad"),
    "grant": ("·", "dim"),
    "info": ("·", "dim"),
    "warning": ("·", ""),
    "alarm": ("▲", "bad bold"),
}


def speaker(name: str, ink: str, note: Line, right: Line | None = None) -> list[Row]:
    return [
        Row(),
        Row([Span(one_line(name, 40), f"{ink} bold"), Span("  "), *note], right=right or []),
    ]


def output(text: str) -> Listing:
    return Listing(text.replace("\r\n", "\n"), gutter=OUTPUT)


def side_text(label: str, text: str, head: int, tail: int = 0) -> list[Section]:
    """A model's words that are no reply, such as its reasoning. A fence in them is not code."""
    if not text.strip():
        return []
    words = Listing(text.replace("\r\n", "\n").strip("\n"), "dim", _SIDE_TEXT, words=True)
    return [[Row([Span(label, "dim italic")], INDENT)], Fold(words, head, tail)]


def reply_parts(text: str) -> list[Listing]:
    """The prose and the code of an answer, or of a reply that is arriving. A fence may be open."""
    return [_passage(passage) for passage in split_text(text)]


class TranscriptLayout:
    """Takes a task's events in order, and adds their sections. It may begin in the middle."""

    def __init__(self) -> None:
        self.sections: list[Section] = []
        self.pictures: list[PictureSection] = []  # those of the sections
        self._narrator = Narrator()
        self._unsaved_result: Section | None = None  # the latest, until its checkpoint
        self._reasoning: list[Section] = []  # held back to go under the heading of its reply
        self._approved: str | None = None  # the request of the latest decision, if it will run
        self._approval_heading: list[Row] = []
        self._request_heading: list[Row] = []  # empty, unless the code turns out to be a check
        self._in_doubt = False  # The present result has a setback, or a grade other than passed.
        self._done_heading: list[Row] = []  # of the present result

    def add(self, event: ev.Event) -> range:
        """Returns where its sections went, which is at the end unless they are pictures."""
        added = [section for step in self._narrator.tell(event) for section in self._lay_out(step)]
        start = self._place_of_pictures() if isinstance(event, ev.Checkpointed) else None
        start = len(self.sections) if start is None else start
        self.sections[start:start] = added
        match event:
            case ev.Checked() if not self._request_heading:
                self._request_heading += speaker("check", "keyword", [])
            case ev.Troubled():
                self._in_doubt = True
            case ev.Graded():
                self._in_doubt = event.grade in ("failed", "error")
            case ev.StateChanged() if self._done_heading:
                self._in_doubt, self._done_heading = False, []
        if heading := self._done_heading:
            word = Span("· done", "bold") if self._in_doubt else Span("✓ done", "good bold")
            heading[-1] = replace(heading[-1], body=[word, *heading[-1].body[1:]])
        return range(start, start + len(added))

    def _place_of_pictures(self) -> int | None:
        """Under the output of the code that drew them. The next reply can beat the checkpoint."""
        result, self._unsaved_result = self._unsaved_result, None
        backwards = reversed(range(len(self.sections) if result is not None else 0))
        return next((index + 1 for index in backwards if self.sections[index] is result), None)

    def _lay_out(self, step: Step) -> list[Section]:
        when = [Span(clock_time(step.event.at), "dim")]
        match step.kind, step.event:
            case (("sandbox" | "resumed"), _) | ("host_request", ev.Requested(asked=False)):
                return []
            case "task", _:
                # The transcript opens with this heading, so the blank row above it is dropped.
                heading = speaker(step.speaker, "keyword", when, _facts(step))[1:]
                return [heading, Fold(_prose(step.body), 12)]
            case "reasoning", _:
                self._reasoning = side_text("reasoning", step.body, 1)
                return []
            case "reply", _:
                reasoning, self._reasoning = self._reasoning, []
                parts = [Fold(_passage(passage), 40, 8) for passage in step.passages]
                return [speaker(step.speaker, "accent", when, _facts(step)), *reasoning, *parts]
            case "compaction", _:
                return [[Row()], _remark(step), *side_text("summary", step.body, 2)]
            case "request", ev.Requested(request=request):
                code = Listing(step.body, "", CODE, request.language)
                self._request_heading = []
                return [] if step.repeated else [self._request_heading, Fold(code, 20, 4)]
            case "decision", ev.Decided() as event:
                return self._decision(step, event)
            case "result", ev.BlockFinished() | ev.ToolFinished() | ev.Checked() as event:
                return self._result(step, event)
            case "picture", _ if step.picture:
                self.pictures.append(PictureSection(step.picture, INDENT))
                return [self.pictures[-1]]
            case "intervention", _:
                heading = speaker(step.speaker, "keyword", [Span(f"{step.headline}  "), *when])
                return [heading, Fold(_prose(step.body), 12)] if step.body else [heading]
            case "ending", ev.Ended(state=state):
                sign, ink = LOOKS[state]
                heading = speaker(f"{sign} {step.headline}", ink, when, _facts(step))
                self._done_heading = heading if state == "done" else []
                return [heading, *_last_words(step, ink)]
            case "grade", ev.Graded(grade=grade):
                sign, ink = GRADE_LOOKS[grade] if grade else ("·", "dim")
                heading = speaker(f"{sign} {step.headline}", ink, when)
                return [heading, _prose(step.reason)] if step.reason else [heading]
        return [_remark(step)]

    def _decision(self, step: Step, event: ev.Decided) -> list[Section]:
        approved = event.decision == "approved"
        heading = speaker(RUNNER, "", [Span(one_line(step.headline), "dim" if approved else "bad")])
        self._approved = event.request if approved else None
        self._approval_heading = heading
        sections: list[Section] = [heading]
        if step.reason:
            sections.append(_prose(step.reason, "dim" if approved else ""))
        if step.syntax == "diff":
            sections.append(Diff(step.original, step.body, OUTPUT))
        return sections

    def _result(
        self, step: Step, event: ev.BlockFinished | ev.ToolFinished | ev.Checked
    ) -> list[Section]:
        fold = self._unsaved_result = Fold(output(step.body), 4, 6)
        if isinstance(event, ev.BlockFinished | ev.Checked):
            fold.log, fold.lines = event.log, event.lines
        sign, ink = ("✓", "good") if step.tone == "good" else ("✗", "bad")
        outcome = [Span(f"{sign} {step.headline}", ink), Span("  ", "dim"), *_facts(step)]
        # The outcome goes beside its approval, if that is still the nearest heading.
        heading = self._approval_heading
        nearby = [section for section in self.sections[-3:] if isinstance(section, list)]
        if event.request == self._approved and nearby and nearby[-1] is heading:
            heading[-1] = replace(heading[-1], right=outcome)
            self._approved = None
            return [fold]
        return [speaker(step.speaker, "", [], outcome), fold]


def _last_words(step: Step, ink: str) -> list[Section]:
    sections: list[Section] = []
    if step.reason:
        sections.append(_prose(step.reason, ink))
    return sections + [Fold(part, 60, 10) for part in reply_parts(step.body)]


def _remark(step: Step) -> Listing:
    sign, ink = _REMARKS[step.kind]
    reason = f": {step.reason}" if step.reason else ""
    return _prose(f"{sign} {step.headline}{reason}", ink)


def _facts(step: Step) -> Line:
    return join(([Span(fact, "dim")] for fact in step.facts), " · ")


def _prose(text: str, ink: str = "") -> Listing:
    return Listing(text, ink, INDENT, words=True)


def _passage(passage: Passage) -> Listing:
    if passage.language is None:
        return ProseListing(passage.text, gutter=INDENT, words=True)
    return Listing(passage.text, gutter=CODE, language=passage.language)
