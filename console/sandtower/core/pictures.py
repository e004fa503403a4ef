"""Image files that a task has made, such as its charts."""

from sandtower.core.model import Model


class Picture(Model):
    """A file of a snapshot that is named like an image. Its bytes are untrusted."""

    path: str
    blob: str
    size: int
