"""Screenshots of the console as PNG files."""

import re
import subprocess

# rsvg-convert ignores `textLength`, so the font must be exactly as wide as Rich's 12.2 px cells.
_FONT = "font-family: 'DejaVu Sans Mono', monospace; font-size: 20.26px;"


def render_png(svg: str, zoom: float) -> bytes:
    """Render an SVG from `App.export_screenshot` with rsvg-convert."""
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = re.sub(r"font-family: Fira Code, monospace;\s*font-size: 20px;", _FONT, svg)
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
    command = ["rsvg-convert", "--zoom", str(zoom)]
    return subprocess.check_output(command, input=svg.encode())
