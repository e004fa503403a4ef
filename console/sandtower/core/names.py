"""Names for tasks that were given none."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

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
    questions: dict[int, list[int]] = defaultdict(list)  # the places of each one's tasks
    for place, spec in enumerate(specs):
        questions[spec.trial.question if spec.trial else -place].append(place)
    firsts = [specs[places[0]] for places in questions.values()]
    made_up = iter(_distinct_names([spec.prompt for spec in firsts if not spec.name]))
    names = [""] * len(specs)
    for first, places in zip(firsts, questions.values(), strict=True):
        trials = [specs[place] for place in places]
        stem = first.name or next(made_up)
        for place, name in zip(places, _name_trials(stem, trials), strict=True):
            names[place] = name
    return _numbered(names, [place for place, spec in enumerate(specs) if not spec.name])


def name_from(prompt: str) -> str:
    """The prompt's first telling words, such as `region-highest-total`."""
    return _joined(_telling(prompt[:400])[:3])


def _name_trials(stem: str, trials: Sequence[TaskSpec]) -> Iterator[str]:
    models = {spec.model.name for spec in trials}
    for spec in trials:
        model = f"-{spec.model.name}" if len(models) > 1 else ""
        attempt = f"-{spec.trial.attempt}" if spec.trial and len(trials) > len(models) else ""
        yield stem + model + attempt


def _distinct_names(prompts: Sequence[str]) -> list[str]:
    names = list(map(name_from, prompts))
    alike = defaultdict(list)
    for place, name in enumerate(names):
        alike[name].append(place)
    for places in alike.values():
        if len(places) > 1:
            renamed = _told_apart([prompts[place] for place in places])
            for place, name in zip(places, renamed, strict=True):
                names[place] = name
    return _numbered(names, range(len(names)))


def _numbered(names: list[str], places: Iterable[int]) -> list[str]:
    """The names, with a number after each of those in `places` that is not the only one."""
    uses, numbered = Counter(names), list(names)
    numbers: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
    for place in places:
        if uses[name := names[place]] > 1:
            candidates = (f"{name}-{number}" for number in numbers[name])
            numbered[place] = next(new for new in candidates if new not in uses)
    return numbered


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
