"""An image as lines of block characters.

It loads Pillow, so it is imported only where an image is at hand. Its functions block.
"""

import colorsys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from PIL import Image, ImageChops, ImageFilter, ImageMath

from sandtower.ui.draw.line import Line, Span
from sandtower.ui.draw.picture import Canvas, fitted

T = TypeVar("T")
Colour = tuple[int, int, int]

_QUADRANTS = " ▘▝▀▖▌▞▛▗▚▐▜▄▙▟█"  # by the quarters in the front colour, with 1 for top left
_DOTS = (0x01, 0x08, 0x02, 0x10, 0x04, 0x20, 0x40, 0x80)  # of a Braille cell, row by row
_SHADES = " ..::++##"  # by the number of dots
_DITHER = ((0, 8, 2, 10), (12, 4, 14, 6), (3, 11, 1, 9), (15, 7, 13, 5))
# How far a thin line is brought back to its own colour: 0 leaves it faded, and 1 makes it solid.
_LIFT = 0.75
_FAINTEST = 40  # distance from the paper, of ink that gets a dot
_ALIKE = 12  # Colours that differ by less than this in each channel share a cell as one.
# Rich takes exactly these values for the sixteen colours. Each hue has its last degree, a dark
# colour and a light one. Bright green and cyan cannot be seen on white.
_GREYS = ((0, 0, 0), (85, 85, 85), (170, 170, 170), (255, 255, 255))
_HUES = (
    (18, (170, 0, 0), (255, 85, 85)),
    (42, (170, 85, 0), (170, 85, 0)),
    (75, (170, 85, 0), (255, 255, 85)),
    (155, (0, 170, 0), (0, 170, 0)),
    (195, (0, 170, 170), (0, 170, 170)),
    (262, (0, 0, 170), (85, 85, 255)),
    (335, (170, 0, 170), (255, 85, 255)),
    (361, (170, 0, 0), (255, 85, 85)),
)


def mosaic(image: Image.Image, canvas: Canvas) -> list[Line]:
    """The whole of an RGB image, in its own proportions, within the canvas."""
    columns, rows = fitted(image.width, image.height, canvas)
    if canvas.colours == "none":
        return _dotted(image, columns, rows, canvas.unicode)
    side = 2 if canvas.unicode else 1
    pixels = _pixels(_shrink(image, (columns * side, rows * side), _paper(image)))
    return [
        _line([_cell(cell, canvas.colours == "16") for cell in row])
        for row in _cells(pixels, columns, side, side)
    ]


def _paper(image: Image.Image) -> Colour:
    """The commonest colour, which in a chart is its background."""
    pixels = _pixels(image.resize((48, 48), Image.Resampling.NEAREST))
    return Counter(pixels).most_common(1)[0][0]


def _pixels(image: Image.Image) -> list[Colour]:
    data = image.tobytes()
    return list(zip(data[0::3], data[1::3], data[2::3], strict=True))


def _distance(image: Image.Image, paper: Colour) -> Image.Image:
    red, green, blue = ImageChops.difference(image, Image.new("RGB", image.size, paper)).split()
    return ImageChops.lighter(ImageChops.lighter(red, green), blue)


def _shrink(image: Image.Image, size: tuple[int, int], paper: Colour) -> Image.Image:
    """A plain average would fade a thin line into the paper, so its contrast is raised again.

    With d as a pixel's distance from the paper, mean(d)^2 / mean(d^2) is the share of an area that
    ink covers. It is 1 for a solid area, which therefore keeps its colour.
    """
    box = Image.Resampling.BOX
    distance = _distance(image, paper).convert("F")
    squares = ImageMath.lambda_eval(lambda v: v["d"] * v["d"], d=distance).resize(size, box)
    gain = ImageMath.lambda_eval(
        lambda v: ((v["squares"] + 1) / (v["mean"] * v["mean"] + 1)) ** _LIFT,
        squares=squares,
        mean=distance.resize(size, box),
    )
    bands = [
        ImageMath.lambda_eval(
            lambda v: (v["mean"] - v["paper"]) * v["gain"] + v["paper"] + 0.5,
            mean=band.convert("F").resize(size, box),
            paper=level,
            gain=gain,
        ).convert("L")
        for band, level in zip(image.split(), paper, strict=True)
    ]
    return Image.merge("RGB", bands)


def _cells(pixels: Sequence[T], columns: int, across: int, down: int) -> Iterator[list[list[T]]]:
    """Each row of cells, where a cell is its pixels in reading order."""
    width = columns * across
    offsets = [y * width + x for y in range(down) for x in range(across)]
    for top in range(0, len(pixels), width * down):
        corners = range(top, top + width, across)
        yield [[pixels[corner + offset] for offset in offsets] for corner in corners]


def _cell(pixels: list[Colour], only_sixteen: bool) -> tuple[str, str]:
    """A glyph and an ink. A cell has two colours, so it is split where it differs most."""
    levels = max(zip(*pixels, strict=True), key=lambda band: max(band) - min(band))
    low, high = min(levels), max(levels)
    in_front = [high - low >= _ALIKE and 2 * level < low + high for level in levels]
    back = _mean([pixel for pixel, is_in in zip(pixels, in_front, strict=True) if not is_in])
    front = _mean([pixel for pixel, is_in in zip(pixels, in_front, strict=True) if is_in] or [back])
    if only_sixteen:
        front, back = _of_sixteen(front), _of_sixteen(back)
    quarters = sum(is_in << place for place, is_in in enumerate(in_front))
    ink = f"#{bytes(front).hex()}/#{bytes(back).hex()}"
    return _QUADRANTS[quarters if front != back else 0], ink


def _mean(pixels: list[Colour]) -> Colour:
    red, green, blue = (sum(band) // len(pixels) for band in zip(*pixels, strict=True))
    return red, green, blue


def _of_sixteen(colour: Colour) -> Colour:
    """By hue, since the nearest of the sixteen to a pale or a muted colour is a grey."""
    if max(colour) - min(colour) < 40:
        return _GREYS[min((sum(colour) // 3 + 40) // 85, 3)]
    hue, lightness, _ = colorsys.rgb_to_hls(*(level / 255 for level in colour))
    dark, bright = next(pair for limit, *pair in _HUES if hue * 360 < limit)
    return bright if lightness > 0.52 else dark


def _line(cells: list[tuple[str, str]]) -> Line:
    runs = groupby(cells, key=lambda cell: cell[1])
    return [Span("".join(glyph for glyph, _ in run), ink) for ink, run in runs]


def _dotted(image: Image.Image, columns: int, rows: int, unicode: bool) -> list[Line]:
    """With no colour, lines and edges are solid dots, and an area is as dense as it is strong."""
    paper, width = _paper(image), columns * 2
    small = _shrink(image, (width, rows * 4), paper)
    strengths = _distance(small.convert("L").convert("RGB"), _grey(paper))
    faintest_nearby = strengths.filter(ImageFilter.MinFilter(3)).tobytes()
    dots = []
    for index, strength in enumerate(strengths.tobytes()):
        is_edge = faintest_nearby[index] < _FAINTEST / 2
        shade = 0 if is_edge else _DITHER[index // width % 4][index % width % 4]
        dots.append(strength > _FAINTEST + 12 * shade)
    return [
        [Span("".join(_dotted_cell(cell, unicode) for cell in row))]
        for row in _cells(dots, columns, 2, 4)
    ]


def _grey(colour: Colour) -> Colour:
    return _pixels(Image.new("RGB", (1, 1), colour).convert("L").convert("RGB"))[0]


def _dotted_cell(dots: list[bool], unicode: bool) -> str:
    if not (unicode and any(dots)):
        return _SHADES[sum(dots)]
    return chr(0x2800 + sum(bit for bit, dot in zip(_DOTS, dots, strict=True) if dot))
