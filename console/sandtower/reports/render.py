"""A report in each of its formats."""

import json

from sandtower.reports.formats import Format
from sandtower.reports.markdown import to_markdown
from sandtower.reports.page import to_html
from sandtower.reports.report import Report, replaced_task
from sandtower.reports.spreadsheet import to_csv
from sandtower.reports.tables import readable

_COLUMNS = (
    *("id", "batch", "name", "prompt", "state", "answer", "error"),
    *("model", "turns", "seconds", "tokens", "cost"),
    *("expected", "expected_regex", "check", "grade", "grade_reason"),
    *("causes", "notes", "attempt", "replaces"),
)


def render(report: Report, format: Format) -> str:
    renderers = {"html": to_html, "md": to_markdown, "json": _to_json, "csv": _to_csv}
    return renderers[format](report)


def _to_json(report: Report) -> str:
    tasks = [
        {
            **one.task.public(one.blocks),
            "replaces": replaced_task(one.task),
            "audit": [entry.model_dump() for entry in one.audit],
            "files": [file.model_dump(exclude={"kind"}) for file in one.files],
            "receipt": one.task.receipt.model_dump() if one.task.receipt else None,
        }
        for one in report.tasks
    ]
    return json.dumps(tasks, indent=2) + "\n"


def _to_csv(report: Report) -> str:
    rows = []
    for one in report.tasks:
        cost = one.task.cost and round(one.task.cost, 8)
        fields = {
            **one.task.public(),
            "cost": cost,
            "causes": " ".join(one.task.causes),
            "replaces": replaced_task(one.task),
        }
        cells = [fields[column] for column in _COLUMNS]
        rows.append([readable(cell) if isinstance(cell, str) else cell for cell in cells])
    return to_csv(_COLUMNS, rows, signed=("expected",))
