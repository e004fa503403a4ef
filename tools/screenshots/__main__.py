"""`python -m tools.screenshots [FOLDER]` works the demo as an operator would, with a camera."""

import asyncio
import shutil
import sys
from pathlib import Path

from sandtower.ui.widgets.messages import GoTo
from tests.support.operator import console
from tools.screenshots.analysis import show_analysis
from tools.screenshots.camera import Camera
from tools.screenshots.results import show_results
from tools.screenshots.stage import staged


async def perform(stage, operator, camera):
    link = operator.link

    def task(name):
        return next(task for task in link.tasks.values() if task.name == name)

    async def select(name, *texts):
        operator.app.post_message(GoTo("tasks", [task(name).id]))
        await operator.handled()
        await operator.sees(*texts)
        await operator.pilot.pause(0.5)  # for the history behind the graphs

    async def review(name, text):
        await select(name)
        await operator.press("3")
        await operator.sees(text, "● armed")

    await stage.start_tasks()
    await operator.sees("4 APPROVALS", "1 ended")
    await (
        stage.leave_containers()
    )  # not sooner: a supervisor sweeps the demo's orphans as it starts
    await review("primes", "limit = 100_000")
    await operator.press("space", "y")
    await review("top-region", '["Revenue"]')
    await operator.press("y")
    await operator.until(lambda: any(r.previous for r in link.requests.values()), "the retry")
    await operator.sees("3 APPROVALS", "2 ended", "1 STUCK", "ORPHAN")
    await select("tidy-up", "deletes files")
    await select("collatz", "steps += 1")
    camera.take("overview", 3)

    await review("top-region", "a retry")
    camera.take("approval", 3)
    await operator.press("y")
    await select("top-region", "had the highest total revenue:", "✓ done")
    camera.take(seconds=2)

    await review("tidy-up", "deletes files")
    camera.take(seconds=2)
    await operator.type("nThat would delete sales.csv too.")
    await operator.sees("sales.csv too.")
    camera.take(seconds=1.5)
    await operator.press("enter")
    await operator.sees("Denied request")
    await operator.misses("Denied request")

    await select("feed", "read part")
    await operator.press("]", "]")
    await operator.sees("⊘ blocked", "1 open")
    camera.take("network", 2.5)
    await operator.press("[", "[", "4")
    await operator.sees("cores")
    camera.take("fleet", 2.5)

    await operator.press("5")
    await operator.sees("! orphan", "◇ foreign", "%")
    camera.take("reaper")

    await operator.press("!", "w")
    await operator.sees("Verdict", "f interrupt")
    camera.take("why", 3.5)
    await operator.press("f")
    await operator.sees("takes 111 steps", "4 ended")
    camera.take(seconds=3)


async def main(folder):
    async with staged() as stage, console(stage.tower.home) as operator:
        camera = Camera(operator, folder)
        camera.leave_out_strangers(stage.leftovers)
        await perform(stage, operator, camera)
    camera.develop()
    for show in (show_results, show_analysis):
        async with staged() as stage, console(stage.tower.home) as operator:
            camera = Camera(operator, folder)
            camera.leave_out_strangers(stage.leftovers)
            await show(stage.tower, operator, camera)
        camera.develop()
    print(f"Wrote {folder}")


if __name__ == "__main__":
    if not shutil.which("rsvg-convert"):
        sys.exit("This needs rsvg-convert (librsvg2-bin, or librsvg) and DejaVu Sans Mono.")
    asyncio.run(main(Path(sys.argv[1] if len(sys.argv) > 1 else "screenshots")))
