"""A sandbox has no display, so showing a picture saves it in the workspace and prints its name.

`sitecustomize` loads this once a process imports a library that shows pictures. The host prefixes
it with `layout`.
"""

import functools
import io
import itertools
import os
import sys
import time
import weakref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sandtower.sandbox.guest.layout import WORKSPACE

_numbers = itertools.count(1)
# The file in which the operator can see each figure, for as long as the figure is not `stale`.
_seen_in: "weakref.WeakKeyDictionary[Any, str]" = weakref.WeakKeyDictionary()
_last_closed: "list[Any]" = []


def save(noun: str, suffix: str, data: bytes) -> str:
    """Write a file such as chart-1.png under a name that is free, and say so."""
    while True:
        path = f"{WORKSPACE}/{noun}-{next(_numbers)}.{suffix}"
        try:
            with open(path, "xb") as file:
                file.write(data)
        except FileExistsError:
            continue
        _announce(noun, path)
        return path


def show_figure(figure: "Any") -> None:
    if _is_blank(figure):
        return
    if _is_seen(figure):
        _announce("chart", _seen_in[figure])
        return
    picture = io.BytesIO()
    figure.savefig(picture, format="png", bbox_inches="tight")
    _seen_in[figure], figure.stale = save("chart", "png", picture.getvalue()), False


def show_unseen_figures() -> None:
    """As a notebook does at the end of a cell."""
    if "matplotlib.pyplot" in sys.modules:
        _show_open_figures(unseen_only=True)


def adapt(module: "Any") -> None:
    if module.__name__ == "matplotlib.pyplot":
        _adapt_pyplot(module)
    else:
        module.show = _show_pillow_image


def _announce(noun: str, path: str) -> None:
    # Not on stdout, which a script may be piping to another program.
    print(f"[The {noun} is saved as {path}]", file=sys.stderr)


def _is_blank(figure: "Any") -> bool:
    return len(figure.get_children()) < 2  # the first is its background


def _is_seen(figure: "Any") -> bool:
    return figure in _seen_in and not figure.stale and os.path.exists(_seen_in[figure])


def _show_open_figures(unseen_only: bool = False, close: bool = True) -> None:
    pyplot = sys.modules["matplotlib.pyplot"]
    figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
    if not (figures or unseen_only):  # Code may have gone on with the one that was shown last.
        figures = [figure for figure in _last_closed if figure.stale]
    if close and figures:
        _last_closed[:] = figures[-1:]
        pyplot.close("all")  # first, so that one which cannot be drawn fails only once
    for figure in figures:
        if not (unseen_only and _is_seen(figure)):
            show_figure(figure)


def _adapt_pyplot(pyplot: "Any") -> None:
    """Works under any back end, since much code asks for Agg by name."""
    save_figure = pyplot.Figure.savefig

    @functools.wraps(save_figure)
    def save_and_note(figure: "Any", fname: "Any", *arguments: "Any", **options: "Any") -> None:
        save_figure(figure, fname, *arguments, **options)
        path = os.path.abspath(fname) if isinstance(fname, (str, os.PathLike)) else ""
        if path.startswith(WORKSPACE + "/") and path.lower().endswith((".png", ".jpg", ".jpeg")):
            _seen_in[figure], figure.stale = path, False

    @functools.wraps(pyplot.savefig)
    def savefig(*arguments: "Any", **options: "Any") -> None:
        # Code that saves after showing means the chart that was shown, and not an empty one.
        figure = pyplot.gcf()
        if _is_blank(figure) and _last_closed:
            pyplot.close(figure)
            figure = _last_closed[0]
        figure.savefig(*arguments, **options)

    @functools.wraps(pyplot.show)
    def show(*_: "Any", block: "bool | None" = None) -> None:
        _show_open_figures(close=block is not False)

    @functools.wraps(pyplot.pause)
    def pause(interval: float) -> None:
        time.sleep(interval)  # the stock one shows each frame of an animation

    pyplot.Figure.savefig = save_and_note
    pyplot.Figure.show = lambda figure, warn=True: show_figure(figure)
    pyplot.savefig, pyplot.show, pyplot.pause = savefig, show, pause


def _show_pillow_image(image: "Any", title: "str | None" = None, **_: "Any") -> bool:
    picture = io.BytesIO()
    (image if image.mode == "RGB" else image.convert("RGBA")).save(picture, "PNG")
    save("image", "png", picture.getvalue())
    return True
