"""A last reply that answers nothing: a question for the operator, or an apology."""

import re

from sandtower.core.setbacks import Setback
from sandtower.core.text import one_line

_TAIL = 2000  # characters, since a long reply asks at its end
_FENCED = re.compile(r"^(```|~~~).*?^\1", re.MULTILINE | re.DOTALL)
_LIST_ITEM = re.compile(r"\s*(?:[-*•]|\w{1,2}[.)])\s")
_SENTENCE = re.compile(r"[^\n]+?(?:[.!?]+[*_)]*(?=\s)|[。\uff1f]|$)", re.MULTILINE)
_ASKS = re.compile(r"[?\uff1f][*_)]*$")
_TO_THE_USER = re.compile(r"\b(you|your|should I|shall I|may I|can I)\b", re.IGNORECASE)
_REQUEST = re.compile(
    r"^\W*(please|kindly) (clarify|confirm|specify|provide|tell me|upload|share|choose|let me know "
    r"(which|what|whether|where))|\bI need (you to|to know|more (information|details))",
    re.IGNORECASE,
)
# What a model adds to a whole answer, out of good manners.
_OFFER = re.compile(
    r"\b(anything else|how else|any (other|more|further) (questions?|help)|I also|to also"
    r"|(does|is) (this|that) (help|answer|what|make sense))\b"
    r"|^\W*(would you like|do you (want|need)|want me to|need )"
    r"(?!.*\b(use|proceed|continue|go ahead|delete|remove|overwrite|replace|treat|assume)\b)",
    re.IGNORECASE,
)
_CANNOT = r"(not able|unable|can ?not|can't|could ?not|couldn't|n't able|do(n't| not) have access)"
_APOLOGY = re.compile(
    rf"^\W*(I'm |I am )?(sorry|I apologi[sz]e|unfortunately|apologies)\b.{{0,200}}?"
    rf"({_CANNOT}|failed to|no way)\b"
    rf"|^\W*I('m| am| was)? ?{_CANNOT}\b(?! find any\b)",
    re.IGNORECASE | re.DOTALL,
)


def question_in(answer: str, prompt: str = "") -> Setback | None:
    """Goes by English wording. In another language, any closing question counts."""
    lines = [line for line in _FENCED.sub("", answer[-_TAIL:]).splitlines() if line.strip()]
    while len(lines) > 1 and _LIST_ITEM.match(lines[-1]):
        lines.pop()  # the choices that it offers, or what it needs to know
    sentences = [found.strip() for found in _SENTENCE.findall("\n".join(lines)) if found.strip()]
    # A reply may repeat the question that it was asked.
    closing = [one for one in sentences[-3:] if one.rpartition(": ")[2] not in prompt]
    for sentence in closing:
        is_offer = len(sentences) > 1 and _OFFER.search(sentence)
        is_open = sentence is sentences[-1] or _TO_THE_USER.search(sentence)
        if not is_offer and (_REQUEST.search(sentence) or (_ASKS.search(sentence) and is_open)):
            return Setback(cause="question", evidence=f"It asks you: {one_line(sentence, 300)}")
    return None


def apology_in(answer: str) -> Setback | None:
    if _APOLOGY.match(answer[:_TAIL].replace("\u2019", "'")):
        return Setback(cause="apology", evidence=f"It gave up: {one_line(answer, 300)}")
    return None
