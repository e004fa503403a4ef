"""Stills and the animation, with nothing of the machine in them."""

import io

from PIL import Image

from sandtower.protocol import commands as cmd
from tools.screenshots.render import render_png

_COLOURS = 96


class Camera:
    def __init__(self, operator, folder):
        self._app, self._folder = operator.app, folder
        self._stills = {}
        self._frames = []

    def leave_out_strangers(self, leftovers):
        """The engine may be shared. Only the stage's containers show, without the host's name."""
        link, call = self._app.state.link, self._app.state.link.call

        async def ours(command):
            reply = await call(command)
            if not isinstance(command, cmd.ListLeftovers):
                return reply
            kept = (one for one in reply if one.task in link.tasks or one.container in leftovers)
            return [one.model_copy(update={"owner": ""}) for one in kept]

        link.call = ours

    def take(self, name=None, seconds=0):
        """A still if it has a name, and a frame of the animation if it has a length."""
        fleet = self._app.state.link.fleet
        fleet.status = fleet.status.model_copy(update={"orphans": min(fleet.status.orphans, 1)})
        self._app.update()
        self._app.screen.refresh()  # reading a dialog's text leaves a wrong backdrop in its cache
        svg = self._app.export_screenshot(title="sandtower")
        if name:
            self._stills[name] = svg
        if seconds:
            self._frames.append((svg, int(seconds * 1000)))

    def develop(self):
        self._folder.mkdir(parents=True, exist_ok=True)
        for name, svg in self._stills.items():
            still = _picture(svg, 1).quantize(256, Image.Quantize.FASTOCTREE)
            still.save(self._folder / f"{name}.png", optimize=True)
        if not self._frames:
            return
        frames = [_picture(svg, 0.7).convert("RGB") for svg, _ in self._frames]
        first, *rest = _in_one_palette(frames)
        lengths = [length for _, length in self._frames]
        first.save(
            self._folder / "demo.gif", save_all=True, append_images=rest, duration=lengths, loop=0
        )


def _picture(svg, zoom):
    return Image.open(io.BytesIO(render_png(svg, zoom))).convert("RGBA")


def _in_one_palette(frames):
    """What stays the same between frames is then stored once, and does not shimmer."""
    width, height = frames[0].size
    strip = Image.new("RGB", (width, height * len(frames)))
    for n, frame in enumerate(frames):
        strip.paste(frame, (0, n * height))
    strip = strip.quantize(_COLOURS, Image.Quantize.FASTOCTREE)
    return [strip.crop((0, n * height, width, (n + 1) * height)) for n in range(len(frames))]
