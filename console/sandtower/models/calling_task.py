"""What model calls need of the task that they are made for."""

from contextlib import AbstractContextManager
from typing import Protocol

from sandtower.core.events import Compacted, Noted, Replied, Retrying
from sandtower.core.spec import TaskSpec
from sandtower.models.memory import Memory
from sandtower.models.pace.pace import Pace


class CallingTask(Protocol):
    """The task that makes a model call: its limits, its pace, and where the call is recorded."""

    memory: Memory  # each checkpoint stores it as it is then

    @property
    def id(self) -> str: ...

    @property
    def spec(self) -> TaskSpec:
        """The spec as it is now, since an operator can raise limits."""

    @property
    def pace(self) -> Pace: ...

    async def interruption(self) -> None:
        """Returns when the operator interrupts. The call is then dropped, and begun anew."""

    async def news(self) -> None:
        """Returns at a message or a pause. A call that still waits is then prepared again."""

    def require_budget(self) -> None:
        """Raises if a budget has run out."""

    def waiting_for_pace(self) -> AbstractContextManager[None]:
        """The time spent in this context does not count towards the task's time limit."""

    def stream(self, agent: str, text: str, reasoning: bool) -> None:
        """An empty text is a sign of progress that has nothing to show."""

    def record(self, event: Replied | Compacted | Retrying | Noted) -> None: ...
