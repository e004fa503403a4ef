"""`--attempts` and `--compare`: the several tasks that are made of one question."""

from sandtower.core.spec import DEFAULT_MODEL, Adjustment, TaskSpec, Trial
from sandtower.settings.adjust import adjusted
from sandtower.settings.layer import Layer, value_of

_FOR_ANY_MODEL = ("api", "reasoning_effort", "context_window")


def count_trials(layer: Layer) -> int:
    attempts: int = value_of(layer, "attempts", 1)
    return attempts * len(_models(layer, value_of(layer, "model", DEFAULT_MODEL)))


def trials_of(layer: Layer, spec: TaskSpec, question: int) -> list[TaskSpec]:
    """The spec itself, unless it is fanned out. Every model's first attempt comes first."""
    models, attempts = _models(layer, spec.model.name), value_of(layer, "attempts", 1)
    if len(models) * attempts == 1:
        return [spec]
    # Another model drops what was chosen for the task's own, unless that was given for them all.
    for_all = {key: layer[key].value for key in _FOR_ANY_MODEL if _is_beside_compare(layer, key)}
    by_model = [adjusted(spec, Adjustment(model=model, **for_all)) for model in models]
    return [
        one.model_copy(update={"trial": Trial(question=question, attempt=attempt)})
        for attempt in range(1, attempts + 1)
        for one in by_model
    ]


def _models(layer: Layer, own: str) -> list[str]:
    """The task's own model takes part if it was named beside the others, or there is just one."""
    others = value_of(layer, "compare", ())
    if len(others) > 1 and not _is_beside_compare(layer, "model"):
        return list(others)
    return list(dict.fromkeys((own, *others)))


def _is_beside_compare(layer: Layer, key: str) -> bool:
    return key in layer and "compare" in layer and layer[key].rank >= layer["compare"].rank
