"""The base of every value that is journalled or crosses the socket."""

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """A value that cannot be changed."""

    # Schemas are built on first use, which keeps short commands quick to start.
    model_config = ConfigDict(frozen=True, defer_build=True)
