"""A kernel's rich output, as text for the model and as files for the operator."""

from __future__ import annotations

import base64
import json
import re
import warnings
from html.parser import HTMLParser
from typing import TYPE_CHECKING, Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.formatters import DisplayFormatter

if TYPE_CHECKING:
    from sandtower.sandbox.guest import charts
else:
    import sandtower_charts as charts

_PLAIN = "text/plain"
_IMAGES = {"image/png": "png", "image/jpeg": "jpg", "image/svg+xml": "svg"}
_BARE_NAME = re.compile(r"(<.*>)?")  # as in <IPython.core.display.HTML object>


class Publisher(DisplayPublisher):
    """Takes what `display` is given."""

    def publish(self, data: dict[str, Any], *_: object, **__: object) -> None:
        _show(data)

    def clear_output(self, wait: bool = False) -> None:
        """What has been printed stays."""


class LastExpression(DisplayHook):
    """Shows the value that a cell ends with, and no prompt before it."""

    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: dict[str, Any], md_dict: object = None) -> None:
        _show(format_dict)

    def log_output(self, format_dict: dict[str, Any]) -> None:
        """The stock one keeps every result in memory."""

    def cull_cache(self) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that old results are dropped
            super().cull_cache()


class _Formatter(DisplayFormatter):
    def format(self, value: object, include: Any = None, exclude: Any = None) -> Any:
        """A table's text says all, so its HTML is never made."""
        data, about = super().format(value, include or [_PLAIN, *_IMAGES], exclude)
        if data.keys() == {_PLAIN} and _BARE_NAME.fullmatch(data[_PLAIN]):
            return super().format(value, include, exclude)
        return data, about


def formatter_for(shell: Any) -> Any:
    formatter = _Formatter(parent=shell)
    figures = formatter.ipython_display_formatter
    figures.for_type_by_name("matplotlib.figure", "Figure", charts.show_figure)
    return formatter


def _show(data: dict[str, Any]) -> None:
    plain = data.get(_PLAIN, "")
    image = next((kind for kind in _IMAGES if kind in data), None)
    says_something = not _BARE_NAME.fullmatch(plain)
    if says_something:
        print(plain)
    if image:
        charts.save("image", _IMAGES[image], _as_bytes(image, data[image]))
    elif not says_something:
        _show_document(data)


def _show_document(data: dict[str, Any]) -> None:
    if text := data.get("text/markdown") or data.get("text/latex"):
        print(text)
    elif "application/json" in data:
        print(json.dumps(data["application/json"], ensure_ascii=False, default=str))
    elif html := data.get("text/html"):
        print(_PageText().of(html))
        charts.save("page", "html", html.encode(errors="replace"))
    else:
        print(data.get(_PLAIN, ""))


def _as_bytes(kind: str, content: str | bytes) -> bytes:
    if isinstance(content, bytes):
        return content
    return content.encode() if kind == "image/svg+xml" else base64.b64decode(content)


class _PageText(HTMLParser):
    """A page's words, with a line for each paragraph and for each row of a table."""

    def of(self, html: str) -> str:
        self._pieces: list[str] = []
        self.feed(html)
        self.close()
        lines = (" ".join(line.split()) for line in "".join(self._pieces).split("\0"))
        return "\n".join(filter(None, lines))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in ("td", "th"):
            self._pieces.append(" | ")
        elif re.fullmatch(r"p|br|div|tr|li|h\d", tag):
            self._pieces.append("\0")

    def handle_data(self, data: str) -> None:
        if not self.cdata_elem:  # a script or a style sheet
            self._pieces.append(data)
