"""The parts of the supervisor that every task shares."""

import asyncio

from sandtower.core.racing import Background
from sandtower.settings.config import Config
from sandtower.settings.home import Home
from sandtower.supervisor.approvals import ApprovalQueue
from sandtower.supervisor.backend_link import BackendLink
from sandtower.supervisor.broadcast import Broadcaster
from sandtower.supervisor.journal.journal import Journal
from sandtower.supervisor.kept import KeptSandboxes
from sandtower.supervisor.ledger import Ledger
from sandtower.supervisor.notify import Notifier
from sandtower.supervisor.rehearsals import Rehearsals
from sandtower.workspace.store import Store


class Services:
    """What all tasks share. `background` owns the work that may outlast any one of them."""

    def __init__(
        self, home: Home, config: Config, journal: Journal, background: Background
    ) -> None:
        self.home = home
        self.journal = journal
        self.background = background
        self.broadcaster = Broadcaster()
        self.ledger = Ledger(journal, self.broadcaster)
        self.notifier = Notifier(self.ledger, background)
        self.approvals = ApprovalQueue(self.ledger, self.notifier)
        self.rehearsals = Rehearsals(self.ledger, self.approvals, background)
        self.kept = KeptSandboxes(self.ledger, background, config.rescue_time)
        self.link = BackendLink(home.cache, background)
        self.store = Store(home.store)
        self.pruning = asyncio.Lock()  # only prunes wait for it
