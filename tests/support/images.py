"""Image files, both good and bad."""

import io
import struct
import zlib

from PIL import Image, ImageDraw

from tests.support.endpoint import shell
from tests.support.waiting import eventually


def encoded(image, form="PNG", **options):
    data = io.BytesIO()
    image.save(data, form, **options)
    return data.getvalue()


def line_chart(ink="#1f77b4", paper="white", size=(640, 480)):
    """One line, two pixels thick, from corner to corner."""
    image = Image.new("RGBA", size, paper)
    ImageDraw.Draw(image).line([0, 0, *size], ink, 2)
    return image


def bomb(side):
    """A whole and valid PNG of one bit for each pixel, which is tiny until it is decoded."""

    def chunk(kind, body):
        checksum = zlib.crc32(kind + body)
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", checksum)

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes((1 + side // 8) * side)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


async def draws(tower, memory, *turns):
    """An in-memory task whose files gain each of these in turn. Returns once it has ended."""
    task = await tower.start(
        *(shell(f"echo {n}") for n in range(len(turns))), "Done.", approve="ask"
    )
    for files in turns:
        request = await tower.request(task)
        container = await eventually(lambda: next(iter(memory.containers.values()), None), "one")
        container.files.update(files)
        await tower.decide(request)
    await tower.ended(task)
    return task
