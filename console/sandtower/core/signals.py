"""The signals that an operator can send to a process in a sandbox."""

from sandtower.core.errors import UsageError

_SIGNALS = ("HUP", "INT", "QUIT", "ABRT", "KILL", "USR1", "USR2", "ALRM", "TERM", "CONT", "STOP")


def signal_name(text: str) -> str:
    """The name in capitals and without SIG, as in TERM."""
    name = text.upper().removeprefix("SIG")
    if name not in _SIGNALS:
        raise UsageError(f"{text!r} is not a signal to send. Use one of {', '.join(_SIGNALS)}.")
    return name
