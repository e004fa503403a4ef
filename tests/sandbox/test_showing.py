"""What becomes of a picture that code shows, with no display."""

from tests.support.sandboxes import python, shell

_INKED = """
    import glob, PIL.Image
    for name in sorted(glob.glob("*.png")):
        colours = {colour[:3] for _, colour in PIL.Image.open(name).convert("RGB").getcolors(10**6)}
        print(name, *(word for word, rgb in INKS.items() if rgb in colours))
"""


async def inks(sandbox):
    """Each picture's name, with the pure colours that are in it."""
    source = _INKED.replace("INKS", "{'red': (255, 0, 0), 'blue': (0, 0, 255)}")
    return (await python(sandbox, source)).output.splitlines()


async def test_each_shown_chart_is_saved_once_and_named(sandbox):
    source = """
        import os, matplotlib
        matplotlib.use("Agg")
        import matplotlib.pyplot as plt
        os.chdir("/tmp")
        plt.figure()
        plt.figure(); plt.bar([1], [1], color="red"); plt.show()
        plt.bar([1], [1], color="blue"); plt.savefig("/workspace/own.png"); plt.show()
        plt.bar([1], [1], color="red"); plt.savefig("/workspace/early.png")
        plt.bar([2], [1], color="blue"); plt.pause(0.001); plt.show()
        plt.tight_layout(); plt.savefig("/workspace/late.png")
    """
    shown = await python(sandbox, source)
    names = ("chart-1.png", "own.png", "chart-2.png")
    assert shown.output == "".join(f"[The chart is saved as /workspace/{n}]\n" for n in names)

    script = """
        cat > /tmp/plot.py <<END
        import matplotlib.pyplot as plt, PIL.Image
        figure, axes = plt.subplots(); axes.bar([1], [1], color="blue"); figure.show()
        PIL.Image.new("RGB", (2, 2), "red").show()
        print("piped")
        END
        python /tmp/plot.py 2>/dev/null
    """
    assert (await shell(sandbox, script)).output == "piped\n"
    assert await inks(sandbox) == [
        "chart-1.png red",
        "chart-2.png red blue",
        "chart-3.png blue",
        "early.png red",
        "image-4.png red",
        "late.png red blue",
        "own.png blue",
    ]
