"""The demo's analysis and clean-up, for the pictures of a chart, a rehearsal and the form."""

import os

from sandtower.demo.tasks import console_batches
from sandtower.ui.widgets.messages import GoTo


async def show_analysis(tower, operator, camera):
    (analysis, clean_up, *_), quiz = console_batches()
    await tower.submit(*quiz)
    ids = await tower.submit(analysis)
    await operator.sees("5 ended")
    operator.app.post_message(GoTo("tasks", ids))
    await operator.sees("grew the most", "chart-1.png")
    await operator.until(lambda: set("▘▝▖▗▙▟▛▜") & set(operator.screen), "the chart's cells")
    camera.take("chart")

    ids = await tower.submit(clean_up)
    await operator.sees("1 APPROVAL")
    operator.app.post_message(GoTo("approvals", ids))
    await operator.sees("Never delete sales.csv", "● armed")
    await operator.press("r")
    await operator.sees("deletes sales.csv, which is an input", "● armed")
    camera.take("rehearsal")

    os.environ.pop("OPENAI_BASE_URL")  # The form would show the stage's own port.
    operator.hit("1", "N", *"Which product sold best in each region? Draw a chart.")
    await operator.sees("Draw a chart.")
    await operator.click("Python blocks share")
    await operator.press("down", "enter")
    await operator.click("What code may reach")
    await operator.sees("allowlist")
    camera.take("new-task")
