"""Numbers as people and models write them, such as `120,100`, `-1.2e5` and `3,5 million`."""

import re
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import NamedTuple

_CURRENCY = "[$€£¥₹]"
# A figure runs on through separators between digits, so that no part of one is taken for a number.
_FIGURE = r"""
    [1-9]\d{0,2}(?:[ ]\d{3})++(?!\d|,\d{3}\b)(?:[.,]\d+)*+
  | \d++(?:[.,'_]\d++)*+
  | (?<![.\w])\.\d++
"""
_WRITTEN = re.compile(
    rf"""
    (?:
        (?<![\w)%-]) (?P<minus>-|minus[ ]|negative[ ]) (?:{_CURRENCY}[ ]?)?  # not a range's dash
      | (?<![a-z_\d^]) (?<!\d[.,/])  # not the rest of a name, a figure or a fraction
      | (?<=usd|eur|gbp)
    )
    (?P<figure>{_FIGURE})
    (?:(?:e|[ ]?[x×*·][ ]?10[ ]?(?:\^|\*\*))(?P<exponent>[-+]?\d{{1,3}})(?!\d))?
    (?P<unit>[ ]?(?:%|percent|€|thousand|million|billion|trillion)|(?:k|m|bn|b)(?![a-z]))?
    """,  # noqa: RUF001
    re.VERBOSE | re.ASCII,
)
_POWERS = {
    **dict.fromkeys(("%", "percent"), -2),
    **dict.fromkeys(("k", "thousand"), 3),
    **dict.fromkeys(("m", "million"), 6),
    **dict.fromkeys(("b", "bn", "billion"), 9),
    "trillion": 12,
}
# Each gives the whole part and the decimals. The first that fits counts, so 1,500 is never 1.5.
_LAYOUTS = [
    re.compile(layout)
    for layout in (
        r"(\d*)(?:\.(\d+))?",
        r"([1-9]\d{0,2}(?:[,'_ ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d+))?",
        r"([1-9]\d{0,2}(?:[.' ]\d{3})+|\d+)(?:,(\d+))?",
    )
]
_POINT_GROUPS = _LAYOUTS[-1]
_LONGEST = 400  # characters in a figure
_EXACT = Context(prec=3000)

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_TEENS = "fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate(f"{_SMALL} {_TEENS}".split())}
_WORDS |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9}
_WORD = "|".join([*_WORDS, *_SCALES])
_SPELT = re.compile(
    rf"(?<![\w-])(?:{'|'.join(_WORDS)})\b(?:(?:[ -]|(?<=red|and|ion) and )(?:{_WORD})\b){{0,20}}+"
    r"(?![\w-])"
)
_DATE = re.compile(r"\b(?:\d{4}([-/])\d\d?\1\d\d?|\d\d?([-/])\d\d?\2\d{4})(?!\d)")
_PRONOUN = re.compile(r"\b(?:no|the|this|that|which|each|any|every|last) one\b|\bone of\b")


class Number(NamedTuple):
    """A number, with as many decimals as were written."""

    figure: Decimal
    power: int = 0  # of ten, that a unit such as % or "million" stands for

    @property
    def value(self) -> Decimal:
        return self.figure.scaleb(self.power, _EXACT)

    @property
    def is_percentage(self) -> bool:
        return self.power < 0

    def is_met_by(self, found: "Number") -> bool:
        """Whether `found` rounds to this number, at this number's precision."""
        if str(self.figure) == "0":  # or any small figure would do
            return found.figure == 0
        if self.is_percentage == found.is_percentage:
            return _rounds_to(found.value, self.value)
        # A per cent sign that only one of them has may have been in the question.
        other = found if self.is_percentage else self
        is_share = other.figure != other.figure.to_integral_value()  # 60% is no spelling of 1
        as_share = is_share and _rounds_to(found.value, self.value)
        return not other.power and (as_share or _rounds_to(found.figure, self.figure))


def as_number(text: str) -> Number | None:
    """The number that `text`, in lower case, is and nothing else. `007` is a code, and not one."""
    bare = re.sub(rf"^(?:\+|us)?{_CURRENCY}? ?| ?[$£¥₹]$", "", text)
    if (match := _WRITTEN.fullmatch(bare)) is None or re.match(r"0\d", match["figure"]):
        return None
    found = list(_readings(match))
    return found[0] if len(found) == 1 else None


def numbers_in(text: str) -> Iterator[Number]:
    """Each complete number in a text that is in lower case."""
    for match in _WRITTEN.finditer(_DATE.sub(";", text)):
        for number in _readings(match):
            yield number
            if match["unit"] in ("m", "b"):  # which may be metres or bytes
                yield Number(number.figure)
    for match in _SPELT.finditer(_PRONOUN.sub("", text)):
        yield Number(Decimal(_from_words(match[0])))


def _readings(match: re.Match[str]) -> Iterator[Number]:
    figure, unit = match["figure"], (match["unit"] or "").strip()
    sign, exponent = "-" if match["minus"] else "", match["exponent"] or "0"
    if len(figure) > _LONGEST:
        return
    for layout in [_POINT_GROUPS, *_LAYOUTS] if unit == "€" else _LAYOUTS:
        if parts := layout.fullmatch(figure):
            whole = re.sub(r"\D", "", parts[1]) or "0"
            yield Number(
                Decimal(f"{sign}{whole}.{parts[2] or ''}e{exponent}"), _POWERS.get(unit, 0)
            )
            return
    items = figure.split(",")  # a list with no spaces, such as 1,2,3
    if len(items) > 1 and all(_LAYOUTS[0].fullmatch(item) for item in items):
        yield Number(Decimal(sign + items[0]))
        yield from (Number(Decimal(item)) for item in items[1:])


def _from_words(words: str) -> int:
    total = group = 0
    for word in re.findall(r"\w+", words):
        if word == "hundred":
            group *= 100
        elif word in _SCALES:
            total, group = total + group * 10 ** _SCALES[word], 0
        else:
            group += _WORDS.get(word, 0)
    return total + group


def _rounds_to(found: Decimal, wanted: Decimal) -> bool:
    return found.quantize(wanted, ROUND_HALF_UP, _EXACT) == wanted
