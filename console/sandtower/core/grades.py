"""Whether a result is right: by what its answer was expected to hold, and by its check."""

import itertools
import re
import unicodedata
from collections.abc import Sequence

from sandtower.core.blocks import Execution
from sandtower.core.events import Grade, Graded
from sandtower.core.numbers import as_number, numbers_in
from sandtower.core.spec import GradingSpec
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.core.units import format_duration

_PATTERN_SECONDS = 2.0
_LEAD_IN = 40  # characters before a figure that still leave it in sight
_WORST_FIRST: tuple[Grade, ...] = ("failed", "error", "passed")
_NOT_RUN = {126: "a command in it is not executable", 127: "a command in it was not found"}
_AT_A_LIMIT = {
    "oom": "ran out of memory",
    "pids": "hit the process limit",
    "disk": "filled the workspace",
    "interrupted": "was interrupted",
}
# How pytest and Python say that they found nothing to run, with a status that a failure has too.
_NOTHING_RAN = re.compile(
    r"^(no tests ran in |ERROR: (usage:|file or directory not found)"
    r"|\S*python[\d.]*: (No module named|can't open file))",
    re.MULTILINE,
)
_ITEM_NUMBER = re.compile(r"^[ #*]*\d{1,3}[.)] (?=\S)", re.MULTILINE)
_LOOK_ALIKES = str.maketrans("\u2018\u2019\u201c\u201d\u2212\u2013\u2010", "''\"\"---")
# Markdown's emphasis and code marks, and what LaTeX puts in a number.
_MARKUP = re.compile(r"(?<![\d*])\*+|\*+(?![\d*])|`|(?<![^\W_])_+|_+(?![^\W_])|\\(?=[$%])|\\!")
# Scripts that put no spaces between words are left out, since nothing shows where theirs end.
_LETTER = r"[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"


def holds(answer: str, expected: str) -> bool:
    """Whether the answer has that number, complete, or else those whole words."""
    wanted = _plain(expected)
    if not wanted:
        return expected.strip() in answer  # it is nothing but marks
    if (number := as_number(wanted)) is not None:
        return any(map(number.is_met_by, numbers_in(_plain(_unnumbered(answer)))))
    before = rf"(?<!{_LETTER})" if re.match(_LETTER, wanted[0]) else ""
    after = rf"(?!{_LETTER}|(?<=n)'t)" if re.match(_LETTER, wanted[-1]) else ""
    before += r"(?<!\d[.,])" if wanted[0].isdigit() else ""
    after += r"(?![.,]\d)" if wanted[-1].isdigit() else ""
    # Beside a mark, a space may come or go, as in "[1, 2]" and "10 °C".
    pieces = re.findall(r"\w+|\S", wanted.replace(" ; ", " "))
    words = re.escape(pieces[0])
    for previous, piece in itertools.pairwise(pieces):
        is_between_words = re.match(r"\w", previous) and re.match(r"\w", piece)
        words += (" " if is_between_words else " ?") + re.escape(piece)
    return re.search(before + words + after, _plain(answer).replace(" ; ", " ")) is not None


def gist(task: Task) -> str:
    """Its answer for a narrow column. Where a number is expected, from the last that it gives."""
    answer, expected = task.answer or "", task.spec.grading.expected
    if not (expected and as_number(_plain(expected))):
        return answer
    words = answer.split()
    last = max((n for n, word in enumerate(words) if re.search(r"\d", word)), default=0)
    return f"…{' '.join(words[last:])}" if len(" ".join(words[:last])) > _LEAD_IN else answer


def grade_answer(grading: GradingSpec, answer: str) -> list[Graded]:
    """One grade for `expected` and one for the pattern, where each is given."""
    grades = []
    if grading.expected is not None:
        grades.append(_found(holds(answer, grading.expected), f'"{one_line(grading.expected)}"'))
    if grading.expected_regex is not None:
        import regex  # unlike `re`, it can give up on a pattern that backtracks without end

        what = f"a match for {one_line(grading.expected_regex)}"
        try:
            match = regex.search(grading.expected_regex, answer, timeout=_PATTERN_SECONDS)
            grades.append(_found(match is not None, what))
        except (TimeoutError, regex.error) as error:
            grades.append(Graded(grade="error", reason=f"The search for {what} failed: {error}."))
    return grades


def grade_check(execution: Execution, timeout: float) -> Graded:
    """Only a check that ran to its own end can pass or fail."""
    lines = execution.output.strip()[-2000:].splitlines()
    last = f" It ended with: {one_line(lines[-1])}" if lines else ""
    if execution.outcome == "timeout":
        return check_error(f"It timed out after {format_duration(timeout)} (--check-timeout).")
    if execution.outcome in _AT_A_LIMIT:
        return check_error(f"It {_AT_A_LIMIT[execution.outcome]}.")
    if execution.exit_code in _NOT_RUN:
        return check_error(f"Exit {execution.exit_code}: {_NOT_RUN[execution.exit_code]}.{last}")
    if execution.outcome == "ok":
        return Graded(grade="passed", reason="The check passed.")
    if _NOTHING_RAN.search("\n".join(lines[-6:])):
        return check_error(f"It found nothing to run.{last}")
    return Graded(grade="failed", reason=f"The check exited with {execution.exit_code}.{last}")


def check_error(why: str) -> Graded:
    return Graded(grade="error", reason=f"The check could not run. {why}")


def combined(grades: Sequence[Graded]) -> Graded:
    """A result passes only if it passes them all."""
    worst = next(grade for grade in _WORST_FIRST if any(one.grade == grade for one in grades))
    return Graded(grade=worst, reason=" ".join(one.reason for one in grades))


def _found(is_there: bool, what: str) -> Graded:
    if is_there:
        return Graded(grade="passed", reason=f"The answer holds {what}.")
    return Graded(grade="failed", reason=f"The answer lacks {what}.")


def _unnumbered(answer: str) -> str:
    """Without the numbers of a list's items."""
    without, items = _ITEM_NUMBER.subn("", answer)
    return without if items > 1 else answer


def _plain(text: str) -> str:
    text = re.sub(r"(?<=10)[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+|[¹²³]", r"^\g<0>", text)  # or m² would hold a 2
    text = unicodedata.normalize("NFKC", text).casefold().translate(_LOOK_ALIKES)
    text = text.replace("{,}", ",").replace("\\,", " ")
    text = re.sub(r"\\(?:times|cdot) *10\^\{?([-+]?\d+)\}?", r"x 10^\1", text)
    text = re.sub(r"(?<=\d)(?:\s{2,}|[\t\n])(?=\d)", " ; ", text)  # cells, and not thousands
    return " ".join(_MARKUP.sub("", text).split())
