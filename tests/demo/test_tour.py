"""What the demo adds in the console, on real containers."""

from sandtower.demo.tasks import console_batches
from sandtower.ui.widgets.messages import GoTo
from tests.support.operator import console


async def test_the_keys_that_the_header_names_show_a_chart_a_rehearsal_and_grades(tower):
    (analysis, clean_up, *_), quiz = console_batches()
    charted, cleaning = await tower.submit(analysis, clean_up)
    questions = await tower.submit(*quiz)
    async with console(tower.home, select=charted, tour=True) as operator:
        await operator.sees("I shows its chart", "west region grew the most, by 3,700", "│  61,900")
        await operator.press("I")
        await operator.sees("─ chart-1.png")
        await operator.press("escape")

        operator.app.post_message(GoTo("tasks", [cleaning]))
        await operator.sees("3 then r rehearses", "1 APPROVAL")
        await operator.press("3")
        await operator.armed()
        await operator.press("r")
        await operator.sees("deletes sales.csv, which is an input")
        await operator.armed()
        await operator.press("n")
        await operator.press("enter")
        await operator.sees("draft*.csv", "● armed")
        await operator.press("y")
        assert (await tower.ended(cleaning)).answer.endswith("holds: sales.csv summary.csv.")

        grades = [(await tower.ended(task)).grade for task in questions]
        assert grades == ["passed", "passed", "failed", "passed"]
        operator.app.post_message(GoTo("tasks", questions[:1]))
        await operator.sees("7 shows the grades")
        await operator.press("7")
        await operator.sees("4 of 4 ended", "1 got it wrong")
