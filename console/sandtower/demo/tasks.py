"""The demo's tasks, ready to submit."""

from collections.abc import Iterable
from pathlib import Path

from sandtower.core.requests import Request
from sandtower.core.spec import ApprovalSpec, Budget, ModelSpec, Rule, SandboxSpec, TaskSpec
from sandtower.demo.scenes import SCENES, WORTH_DENYING, Scene
from sandtower.demo.tour import ANALYSIS, CLEAN_UP, QUIZ

SALES = Path(__file__).resolve().with_name("sales.csv")

_SCRIPTED = ModelSpec(name="scripted", scripted=True, price=(0.0, 0.0))
_BY_RULE = ApprovalSpec(rules=(Rule(name="demo", action="allow", language="python"),))
# Long enough for a newcomer to find the stuck task before its timeout frees it.
_PATIENT = Budget(block_timeout=900)


def demo_specs(model: ModelSpec = _SCRIPTED) -> list[TaskSpec]:
    """The tasks of the headless demo, all of which end well."""
    return _specs(SCENES, model)


def console_batches(model: ModelSpec = _SCRIPTED) -> list[list[TaskSpec]]:
    """Those tasks with two more to look at, and then a graded batch in which one fails."""
    return [_specs((ANALYSIS, CLEAN_UP, *SCENES), model), _specs(QUIZ, model)]


def _specs(scenes: Iterable[Scene], model: ModelSpec) -> list[TaskSpec]:
    return [
        TaskSpec(
            name=scene.name,
            prompt=scene.prompt,
            inputs=(str(SALES),) if scene.needs_sales else (),
            model=model,
            sandbox=SandboxSpec(kernel=scene.kernel),
            grading=scene.grading,
            approval=_BY_RULE if scene.starts_itself and model.scripted else ApprovalSpec(),
            budget=_PATIENT if model.scripted else Budget(),
        )
        for scene in scenes
    ]


def objection(request: Request) -> str:
    """Why the headless demo denies a request. Empty if it approves."""
    if request.kind != "code":
        return "The demo approves only code in the sandbox."
    return "That would delete sales.csv too." if request.content.strip() == WORTH_DENYING else ""
