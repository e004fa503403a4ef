"""What the fleet and audit pages load."""

from sandtower.core.requests import AuditEntry
from sandtower.core.state import END_STATES
from sandtower.protocol import commands as cmd
from sandtower.ui.state.link import SupervisorLink
from sandtower.ui.state.loader import Loader

_PAGE = 200


class AuditLoader(Loader[cmd.GetAudit, list[AuditEntry]]):
    """The entries of the audit trail that a query finds, newest first."""

    _revision = 0

    async def fetch(self, subject: cmd.GetAudit) -> list[AuditEntry]:
        revision = self.link.revision
        if self.value is not None and self._revision == revision:
            return self.value
        entries = await self.link.call(subject)
        self._revision = revision
        return entries[::-1]


class PastTasks:
    """Pages back through the history: through all ended tasks, or those that a search finds."""

    def __init__(self, link: SupervisorLink, search: str = "") -> None:
        self.search = search
        self.found: list[str] = []  # the ids, newest first
        self.exhausted = False
        self._link = link
        self._before: int | None = None

    async def load_more(self) -> bool:
        """False if there was nothing more to load."""
        held = len(self._link.tasks)
        select = cmd.Selection() if self.search else cmd.Selection(states=END_STATES)
        while not self.exhausted:
            page = await self._link.call(
                cmd.ListTasks(select=select, search=self.search, before=self._before, limit=_PAGE)
            )
            self._link.adopt(page)
            self.found += [task.id for task in reversed(page) if task.id not in self.found]
            self.exhausted = len(page) < _PAGE
            self._before = page[0].number if page else self._before
            if self.search or len(self._link.tasks) > held:
                return True
        return False
