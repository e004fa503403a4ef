"""Who runs what in a sandbox.

A process can signal only its own user's, and reach into only those of its own user and group.
"""

from sandtower.sandbox.api import CODE_USER

KEEPER_USER = 10002
SERVICE_USER = 10003
SHELL_GROUP = 19999
FIRST_BLOCK_GROUP = 20000

KEEPER = f"{KEEPER_USER}:{KEEPER_USER}"
SERVICE = f"{SERVICE_USER}:{SERVICE_USER}"


def code_user(group: int) -> str:
    return f"{CODE_USER}:{group}"
