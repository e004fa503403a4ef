"""What a task keeps between model calls besides its messages. Checkpoints store it.

It is a stored format: add fields with defaults, and never rename or remove one.
"""

from sandtower.core.model import Model


class Compaction(Model):
    """How much of an agent's context its calls leave out. The context itself stays whole.

    The counts are of its work: every message but the system's and those of role "user".
    """

    summarised: int = 0  # the first so many are replaced by the summary
    summary: str = ""
    dropped: int = 0  # among the first so many, outputs are left out
    digest: str = ""  # of those, to tell whether the context still begins with them
    clipped: int = 0  # among the first so many, none keeps more than `clip` bytes
    clip: int = 0


class Gauge(Model):
    """An agent's last call as the endpoint counted it, by which the next is estimated."""

    tokens: int
    size: int  # in bytes
    messages: int
    digest: str
    rose: bool = False  # whether the endpoint's counts have ever followed the size


class Memory(Model):
    """A task's compactions, and what it has learnt about its model's context window."""

    compactions: dict[str, Compaction] = {}  # by agent
    denials: tuple[str, ...] = ()  # as the model was told of them
    # The rest holds only for the endpoint with this digest.
    endpoint: str = ""
    window: int | None = None
    gauges: dict[str, Gauge] = {}
