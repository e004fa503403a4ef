"""The demo's tasks, ready to submit."""

from pathlib import Path

from sandtower.core.requests import Request
from sandtower.core.spec import ApprovalSpec, Budget, ModelSpec, Rule, TaskSpec
from sandtower.demo.scenes import SCENES, WORTH_DENYING

SALES = Path(__file__).resolve().with_name("sales.csv")

_SCRIPTED = ModelSpec(name="scripted", scripted=True, price=(0.0, 0.0))
_BY_RULE = ApprovalSpec(rules=(Rule(name="demo", action="allow", language="python"),))
# Long enough for a newcomer to find the stuck task before its timeout frees it.
_PATIENT = Budget(block_timeout=900)


def demo_specs(model: ModelSpec = _SCRIPTED) -> list[TaskSpec]:
    return [
        TaskSpec(
            name=scene.name,
            prompt=scene.prompt,
            inputs=(str(SALES),) if scene.needs_sales else (),
            model=model,
            approval=_BY_RULE if scene.starts_itself and model.scripted else ApprovalSpec(),
            budget=_PATIENT if model.scripted else Budget(),
        )
        for scene in SCENES
    ]


def objection(request: Request) -> str:
    """Why the headless demo denies a request. Empty if it approves."""
    if request.kind != "code":
        return "The demo approves only code in the sandbox."
    return "That would delete sales.csv too." if request.content.strip() == WORTH_DENYING else ""
