"""What goes along with a command that may start a task again."""

import os

from sandtower.core.errors import UsageError
from sandtower.core.spec import Credentials
from sandtower.core.state import Task
from sandtower.settings.resolve import credentials_for


def credentials_to_revive(*tasks: Task) -> Credentials | None:
    """Sent even for a live task, which may end before the command arrives.

    A live task has its own, so for one it is no error that this environment lacks some. Then there
    are none, and the supervisor refuses rather than start the task without them.
    """
    try:
        return credentials_for([task.spec for task in tasks], os.environ)
    except UsageError:
        if any(task.ended for task in tasks):
            raise
        return None
