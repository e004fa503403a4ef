"""Names for tasks that were given none."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from sandtower.core.spec import TaskSpec

_FILLER = frozenset(
    re.findall(
        r"\w+",
        "a an and are as at be by can did do does for from had has have how i in into is it its "
        "many me much my of on or please that the there this to was were what when where which "
        "who why with you",
    )
)
_LONGEST = 24
_WORD = re.compile(r"[^\W_]+")
_READ = 20_000  # characters of a prompt, in the search for what sets it apart


def name_tasks(specs: Sequence[TaskSpec]) -> list[str]:
    """A name for each task of a batch. Those that Sandtower makes up differ from all others."""
    questions = [spec.trial.question if spec.trial else -n for n, spec in enumerate(specs)]
    asked = dict(zip(questions, specs, strict=True))
    unnamed = {question: spec.prompt for question, spec in asked.items() if not spec.name}
    taken = {spec.name for spec in specs if spec.name}
    made = dict(zip(unnamed, _distinct_names(list(unnamed.values()), taken), strict=True))
    models, attempts = defaultdict(set), defaultdict(set)
    for question, spec in zip(questions, specs, strict=True):
        models[question].add(spec.model.name)
        attempts[question].add(spec.trial and spec.trial.attempt)
    names = []
    for question, spec in zip(questions, specs, strict=True):
        parts = [spec.name or made[question]]
        if len(models[question]) > 1:
            parts.append(spec.model.name)
        if spec.trial and len(attempts[question]) > 1:
            parts.append(str(spec.trial.attempt))
        names.append("-".join(parts))
    return names


def name_from(prompt: str) -> str:
    """The prompt's first telling words, such as `region-highest-total`."""
    return _joined(_telling(prompt[:400])[:3])


def _distinct_names(prompts: Sequence[str], taken: set[str]) -> list[str]:
    names = list(map(name_from, prompts))
    alike = defaultdict(list)
    for place, name in enumerate(names):
        alike[name].append(place)
    for places in alike.values():
        if len(places) > 1:
            renamed = _told_apart([prompts[place] for place in places])
            for place, name in zip(places, renamed, strict=True):
                names[place] = name
    uses = Counter(names)
    numbers: dict[str, itertools.count[int]] = defaultdict(lambda: itertools.count(1))
    for place, name in enumerate(names):
        if uses[name] > 1 or name in taken:
            numbered = (f"{name}-{number}" for number in numbers[name])
            names[place] = next(new for new in numbered if new not in taken and new not in uses)
    return names


def _told_apart(prompts: Sequence[str]) -> list[str]:
    """Of prompts that start alike: the first word, and then words that they do not all have."""
    words = [_telling(prompt[:_READ]) for prompt in prompts]
    shared = set(words[0]).intersection(*words)
    names = []
    for prompt, (first, *rest) in zip(prompts, words, strict=True):
        own = [word[: _LONGEST // 2] for word in rest if word not in shared][:2]
        names.append(_joined([first[: _LONGEST // 2 - 1], *own]) if own else name_from(prompt))
    return names


def _telling(text: str) -> list[str]:
    words: list[str] = _WORD.findall(text.lower())
    return [word for word in words if word not in _FILLER] or words or ["task"]


def _joined(words: Sequence[str]) -> str:
    name = words[0][:_LONGEST]
    for word in words[1:]:
        if len(name) + len(word) >= _LONGEST:
            break
        name += f"-{word}"
    return name
