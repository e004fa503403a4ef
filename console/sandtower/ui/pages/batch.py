"""The page of one batch."""

from functools import partial, partialmethod

from textual.containers import Vertical

from sandtower.core.state import Task
from sandtower.ui.flows import batches, operations
from sandtower.ui.flows.context import RunFlow
from sandtower.ui.keymap import bindings
from sandtower.ui.pages.page import PAGE_SCOPES, Page
from sandtower.ui.panes.batch import BatchTaskTable, GroupTable
from sandtower.ui.state.batch import BatchLoader, WantedBatch
from sandtower.ui.state.console import ConsoleState
from sandtower.ui.widgets.messages import GoTo

_LEAST_FOR_TASKS = 7  # lines, with their border and headings


class BatchPage(Page):
    """Its groups above its tasks. A key that can act on several tasks acts on the whole selected
    group while the groups have the focus, and else on the marked tasks or the selected one."""

    BINDINGS = bindings("Batch", "Panes", *PAGE_SCOPES)
    FOOTER = (
        *("back", "next_pane", "remedy", "export", "other_batch", "dismiss_tasks", "compare"),
        *("say", "other_model", "retry", "resume", "check", "prune", "commands"),
    )

    def __init__(self, state: ConsoleState) -> None:
        super().__init__(state)
        self._loader = BatchLoader(state.link)
        self._wanted = WantedBatch()
        self._zoomed = False
        self.groups = GroupTable(state, self._loader)
        self.table = BatchTaskTable(state, self._loader, self.groups)
        self.body = Vertical(self.groups, self.table)

    def open_on(self, task: Task | None) -> None:
        """Show the task's batch, or with none the newest. One that shows already stays as it is."""
        if task is None:
            self._want(WantedBatch())
        elif not self._loader.holds(task):
            self._want(WantedBatch(task.batch, task.original_batch))

    def load(self) -> None:
        self._loader.select(self._wanted)
        self.table.follow_groups()
        self._arrange()

    def leave(self) -> None:
        self._loader.stop()

    def on_resize(self) -> None:
        self.state.changed(0)

    def on_run_flow(self) -> None:
        self._loader.hurry()

    @property
    def selected_task(self) -> Task | None:
        return self.table.current

    @property
    def chosen_tasks(self) -> list[Task]:
        return self.table.listed if self.focused is self.groups else self.table.chosen

    @property
    def marked_tasks(self) -> list[Task]:
        return self.table.chosen if self.table.marks else []

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "batch" and super().check_action(action, parameters)

    def action_back(self) -> None:
        if self._zoomed:
            self._zoomed = False
        elif self.focused is self.table:
            self.set_focus(self.groups)
        else:
            self.post_message(GoTo("main"))

    def action_zoom(self) -> None:
        self._zoomed = not self._zoomed

    def action_next_pane(self) -> None:
        pane = self.table if self.focused is self.groups else self.groups
        pane.display = True
        self.set_focus(pane)

    action_previous_pane = action_next_pane
    action_say = partialmethod(Page._with_tasks, operations.say_to_all)

    def action_remedy(self) -> None:
        if (row := self.groups.current) is None or row.group is None:
            self.state.tell("Select a group to apply its remedy.")
            return
        afterwards = partial(self._move_on, row.key)
        self.post_message(RunFlow(batches.set_going, row.group, self.table.items(), afterwards))

    def action_other_batch(self) -> None:
        self.post_message(RunFlow(batches.choose_batch, self._choose))

    def action_export(self) -> None:
        if batch := self._loader.value:
            self.post_message(RunFlow(batches.export_batch, batch.summary.id))

    def action_prune(self) -> None:
        batch = self._loader.value
        if batch and self.focused is self.groups and not (self.groups.group or self.table.filter):
            show_newest = partial(self._want, WantedBatch())
            self.post_message(RunFlow(batches.prune_batch, batch.summary.id, show_newest))
        else:
            super().action_prune()

    def _move_on(self, key: str) -> None:
        self.groups.go_past(key)
        self._loader.hurry()

    def _choose(self, batch: str) -> None:
        self._want(WantedBatch(batch))

    def _want(self, wanted: WantedBatch) -> None:
        self._wanted = wanted
        self._loader.select(None)
        for table in (self.groups, self.table):
            table.start_over()
        if self.is_mounted:
            self._zoomed = False
            self.groups.display = True
            self.set_focus(self.groups)

    def _arrange(self) -> None:
        for pane in (self.groups, self.table):
            pane.display = pane is self.focused or not self._zoomed
        most = max(self.body.size.height - _LEAST_FOR_TASKS, 5)
        wanted = self.groups.height_wanted(self.app.size.width)
        self.groups.styles.height = "1fr" if self._zoomed else min(wanted, most)
