"""A last reply that answers nothing: a question for the operator, or an apology."""

import re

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


def question_in(answer: str, prompt: str = "") -> str | None:
    """The sentence that asks. In any language but English, any closing question counts."""
    lines = [line for line in _FENCED.sub("", answer[-_TAIL:]).splitlines() if line.strip()]
    while len(lines) > 1 and _LIST_ITEM.match(lines[-1]):
        lines.pop()  # the choices that it offers, or what it needs to know
    sentences: list[str] = [
        found.strip() for found in _SENTENCE.findall("\n".join(lines)) if found.strip()
    ]
    # A reply may repeat the question that it was asked.
    closing = [one for one in sentences[-3:] if one.rpartition(": ")[2] not in prompt]
    for sentence in closing:
        is_offer = len(sentences) > 1 and _OFFER.search(sentence)
        is_open = sentence is sentences[-1] or _TO_THE_USER.search(sentence)
        if not is_offer and (_REQUEST.search(sentence) or (_ASKS.search(sentence) and is_open)):
            return sentence
    return None


def is_apology(answer: str) -> bool:
    return _APOLOGY.match(answer[:_TAIL].replace("\u2019", "'")) is not None
