"""`--attempts` and `--compare`: the several tasks that are made of one question."""

from sandtower.core.spec import DEFAULT_MODEL, Adjustment, TaskSpec, Trial
from sandtower.settings.adjust import adjusted
from sandtower.settings.layer import Layer, value_of


def count_trials(layer: Layer) -> int:
    attempts: int = value_of(layer, "attempts", 1)
    return attempts * len(_models(layer, value_of(layer, "model", DEFAULT_MODEL)))


def trials_of(layer: Layer, spec: TaskSpec, question: int) -> list[TaskSpec]:
    """The spec itself, unless it is fanned out. Every model's first attempt comes first."""
    models, attempts = _models(layer, spec.model.name), value_of(layer, "attempts", 1)
    if len(models) * attempts == 1:
        return [spec]
    by_model = [adjusted(spec, Adjustment(model=model)) for model in models]
    return [
        one.model_copy(update={"trial": Trial(question=question, attempt=attempt)})
        for attempt in range(1, attempts + 1)
        for one in by_model
    ]


def _models(layer: Layer, own: str) -> list[str]:
    """The task's own model takes part if it was named beside the others, or there is just one."""
    others = value_of(layer, "compare", ())
    if len(others) > 1 and not ("model" in layer and layer["model"].rank >= layer["compare"].rank):
        return list(others)
    return list(dict.fromkeys((own, *others)))
