"""The drawings of the pictures that are in one view, or near it."""

import asyncio
from collections.abc import Collection
from typing import TYPE_CHECKING, TypeVar

from sandtower.client.connection import Disconnected
from sandtower.client.pictures import read_picture
from sandtower.core.errors import SandtowerError
from sandtower.core.pictures import Picture
from sandtower.ui.draw.picture import Canvas, Drawing
from sandtower.ui.state.link import SupervisorLink

if TYPE_CHECKING:
    from PIL.Image import Image

K = TypeVar("K")
V = TypeVar("V")

_LONGEST_KEPT = 1200  # pixels on a side, which is more than any terminal can show
_IMAGES_KEPT = 4  # so that a pane which changes its size need not fetch them again
_DRAWINGS_KEPT = 24  # and more only while they are wanted


class PictureLoader:
    """Fetches, decodes and draws one picture at a time, beside the event loop."""

    def __init__(self, link: SupervisorLink) -> None:
        self._link = link
        self._wanted: dict[tuple[str, Canvas], Picture] = {}
        self._drawings: dict[tuple[str, Canvas], Drawing] = {}
        self._images: dict[str, Image] = {}
        self._working = False

    def drawing(self, picture: Picture, canvas: Canvas) -> Drawing | None:
        return self._drawings.get((picture.blob, canvas))

    def select(self, pictures: list[Picture], canvas: Canvas) -> None:
        """Load these, in their order, in place of any that were wanted before."""
        self._wanted = {(picture.blob, canvas): picture for picture in pictures}
        if self._missing() and self._link.connected and not self._working:
            self._working = True
            self._link.spawn(self._load)

    def _missing(self) -> tuple[str, Canvas] | None:
        return next((key for key in self._wanted if key not in self._drawings), None)

    async def _load(self) -> None:
        try:
            while key := self._missing():
                self._drawings[key] = await self._draw(self._wanted[key], key[1])
                _drop_oldest(self._drawings, _DRAWINGS_KEPT, self._wanted)
                self._link.changed(0)
        except Disconnected:
            pass  # The rest are loaded once there is a new connection.
        finally:
            self._working = False

    async def _draw(self, picture: Picture, canvas: Canvas) -> Drawing:
        if picture.blob not in self._images:
            try:
                data = await read_picture(self._link.connection, picture)
                self._images[picture.blob] = await asyncio.to_thread(_decode, data)
            except Disconnected:
                raise
            except SandtowerError as error:
                return Drawing([], str(error))
            _drop_oldest(self._images, _IMAGES_KEPT, [picture.blob])
        return await asyncio.to_thread(_drawing, self._images[picture.blob], canvas)


def _drop_oldest(cache: dict[K, V], most: int, spared: Collection[K]) -> None:
    for key in [key for key in cache if key not in spared][: max(len(cache) - most, 0)]:
        del cache[key]


def _decode(data: bytes) -> "Image":
    from sandtower.client.images import decode

    return decode(data, _LONGEST_KEPT)


def _drawing(image: "Image", canvas: Canvas) -> Drawing:
    from sandtower.ui.draw.mosaic import mosaic

    return Drawing(mosaic(image, canvas))
