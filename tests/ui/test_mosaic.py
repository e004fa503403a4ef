"""Untrusted images, decoded within limits and drawn in cells."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile, PngImagePlugin
from rich.color import Color, ColorSystem

from sandtower.client.images import decode, reencode
from sandtower.core.errors import SandtowerError
from sandtower.core.pictures import Picture
from sandtower.ui.draw.line import measure, plain
from sandtower.ui.draw.mosaic import mosaic
from sandtower.ui.draw.picture import Canvas, Drawing, PictureSection
from tests.support.images import bomb, encoded, line_chart

SMALL = line_chart(size=(40, 30)).convert("RGB")
FILES = [encoded(SMALL, form) for form in ("PNG", "JPEG", "GIF", "WEBP")]


def colours(line):
    return {Color.parse(part).triplet for span in line for part in span.ink.split("/")}


@pytest.mark.parametrize("side", [5008, 16_000])
def test_a_bomb_is_refused_before_any_pixel_is_decoded(side, monkeypatch):
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("It was decoded."))
    with pytest.raises(SandtowerError, match="too large to show"):
        decode(bomb(side))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "not a PNG"),
        (encoded(SMALL, "TIFF"), "not a PNG"),
        (encoded(SMALL, "EPS"), "not a PNG"),
        (FILES[0][:80], "cut short"),
        (FILES[1] + b"\xff\xda" * 200, "scans"),
    ],
    ids=["empty", "tiff", "eps", "cut", "scans"],
)
def test_a_bad_file_gets_its_own_line(data, words):
    with pytest.raises(SandtowerError, match=words):
        decode(data)


@given(st.sampled_from(FILES), st.integers(0, 200), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_is_decoded_or_refused(data, at, noise):
    try:
        mode = decode(data[:at] + noise + data[at + len(noise) :], 50).mode
    except SandtowerError:
        return
    assert mode == "RGB"


def test_nothing_but_pixels_outlasts_encoding_anew():
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Source", "a secret")
    clean = reencode(encoded(SMALL, pnginfo=notes, icc_profile=b"secret") + b"a secret tail")
    assert b"secret" not in clean
    image = Image.open(io.BytesIO(clean))
    assert (image.info, image.tobytes()) == ({}, SMALL.tobytes())


@pytest.mark.parametrize(("ink", "paper"), [("black", (255, 255, 255)), ("white", (24, 24, 24))])
def test_a_transparent_chart_gets_paper_that_shows_its_ink(ink, paper):
    assert decode(encoded(line_chart(ink, (0, 0, 0, 0)))).getpixel((600, 10)) == paper


def test_sixteen_bits_of_grey_are_not_clipped():
    assert decode(encoded(Image.new("I;16", (4, 4), 0x8000))).getpixel((0, 0)) == (128, 128, 128)


def test_a_thin_line_stays_strong_in_every_row():
    lines = mosaic(decode(encoded(line_chart())), Canvas(40, 15))
    assert len(lines) == 15
    assert all(min(colour.red for colour in colours(line)) < 150 for line in lines)


def test_a_solid_area_keeps_its_colour():
    image = Image.new("RGB", (640, 480), "white")
    image.paste((250, 230, 200), (0, 0, 640, 160))
    assert colours(mosaic(image, Canvas(40, 15))[0]) == {(250, 230, 200)}


def test_a_blue_line_is_blue_in_sixteen_colours():
    for line in mosaic(decode(encoded(line_chart())), Canvas(40, 15, "16")):
        shown = {Color.from_triplet(one).downgrade(ColorSystem.STANDARD) for one in colours(line)}
        assert {colour.number for colour in shown} - {4} == {12, 15}


@pytest.mark.parametrize("unicode", [True, False])
def test_with_no_colour_a_line_is_dots(unicode):
    lines = mosaic(decode(encoded(line_chart())), Canvas(40, 15, "none", unicode))
    starts = [len(plain(line)) - len(plain(line).lstrip()) for line in lines]
    assert starts == sorted(set(starts))
    assert starts[-1] < 40
    assert {(span.ink, span.text.isascii()) for line in lines for span in line} == {
        ("", not unicode)
    }


@settings(max_examples=40)
@given(
    st.tuples(st.integers(1, 500), st.integers(1, 500)),
    st.builds(
        Canvas,
        st.integers(1, 60),
        st.integers(1, 20),
        st.sampled_from(["many", "16", "none"]),
        st.booleans(),
    ),
)
def test_a_drawing_fits_its_canvas_and_the_room_that_was_left_for_it(size, canvas):
    lines = mosaic(line_chart(size=size).convert("RGB"), canvas)
    assert 1 <= len(lines) <= canvas.rows
    assert 1 <= max(map(measure, lines)) <= canvas.columns
    picture = Picture(path="a.png", blob="", size=1, width=size[0], height=size[1])
    section = PictureSection(picture, [])
    for drawing in (None, Drawing(lines)):
        section.show(canvas, drawing, [])
        assert len(section) == len(lines) + 1
