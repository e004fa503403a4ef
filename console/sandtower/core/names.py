"""Names for tasks that were given none."""

import re

_FILLER = frozenset(
    re.findall(
        r"\w+",
        "a an and are as at be by can did do does for from had has have how i in into is it its "
        "many me much my of on or please that the there this to was were what when where which "
        "who why with you",
    )
)
_LONGEST = 24


def name_from(prompt: str) -> str:
    """The prompt's first telling words, such as `region-highest-total`."""
    words: list[str] = re.findall(r"[^\W_]+", prompt[:400].lower())
    telling = [word for word in words if word not in _FILLER] or words or ["task"]
    name = telling[0][:_LONGEST]
    for word in telling[1:3]:
        if len(name) + len(word) >= _LONGEST:
            break
        name += f"-{word}"
    return name
