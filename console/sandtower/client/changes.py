"""A task's changes, read through the supervisor's socket, and brought to the host."""

import asyncio
import contextlib
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from sandtower.client.comparing import compared
from sandtower.client.connection import Connection
from sandtower.client.spool import Spool
from sandtower.core.changes import ApplyPlan, FileChange
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.racing import to_the_end
from sandtower.core.state import Task
from sandtower.core.text import one_line
from sandtower.protocol.commands import ListTasks, RecordApply, Selection
from sandtower.workspace.changes import routes
from sandtower.workspace.changes.applying import Application
from sandtower.workspace.changes.comparison import SnapshotComparison, left_out
from sandtower.workspace.changes.pairs import EntryChange, summarise
from sandtower.workspace.changes.patches import exact_patch, readable_patch
from sandtower.workspace.manifest import public_path, shown


class _Prepared(NamedTuple):
    plan: ApplyPlan
    application: Application
    changes: list[EntryChange]  # with the paths that their patch has


class TaskChanges:
    """What a task, or one turn of it, did to its files. No prune takes them until it is closed.

    `files` has every change. Where `root` names an input folder, the whole patch has paths relative
    to that, and so lacks the changes that `outside_warnings` names.
    """

    def __init__(self, connection: Connection, task: Task) -> None:
        self.files: list[FileChange] = []
        self.root = ""
        self.ignored: list[str] = []  # the changes that ignore rules left out
        self.cached: list[str] = []  # and those that lie in caches
        self.warnings: list[str] = []
        self._connection = connection
        self._task = task
        self._held = contextlib.AsyncExitStack()
        self._prepared: list[_Prepared] = []
        self._comparison: SnapshotComparison
        self._spool: Spool

    @classmethod
    async def open(
        cls,
        connection: Connection,
        task: Task | str,
        turn: int | None = None,
        *,
        ignored: bool = False,
        whole_workspace: bool = False,
    ) -> Self:
        """With `ignored`, no ignore rule counts. With `whole_workspace`, `root` stays empty."""
        if isinstance(task, str):
            (task,) = await connection.call(ListTasks(select=Selection(tasks=(task,))))
        self = cls(connection, task)
        try:
            _, self._comparison, self._spool = await self._held.enter_async_context(
                compared(connection, task.id, turn, ignored)
            )
            await self._spool.fetch(self._comparison.compared_files())
            await asyncio.to_thread(self._summarise, whole_workspace)
        except BaseException:
            await self.close()
            raise
        return self

    @property
    def default_target(self) -> Path | None:
        """Where the inputs came from, if that is one folder."""
        places = routes.input_places(self._task.spec.inputs)
        if self.root:
            return places.get(self.root)
        folders = self._comparison.input_folders
        found = {place if name in folders else place.parent for name, place in places.items()}
        return found.pop() if len(found) == 1 else None

    @property
    def outside_warnings(self) -> list[str]:
        outside = [c for c in self._comparison.changes if self.root and not c.lies_in(self.root)]
        return _left_out(outside, f"outside {shown(self.root)}/", "Add --whole-workspace")

    async def patch(self, path: str | None = None, for_people: bool = True) -> str:
        """Of one of `files`, or of all in `root`. The exact one encodes with `surrogateescape`."""
        changes = await asyncio.to_thread(self._for_patch, path)
        read = self._spool.read
        if for_people:
            return await asyncio.to_thread(readable_patch, changes, read)
        await self._fetch([change for change in changes if not change.keeps_content])
        return await asyncio.to_thread(
            lambda: b"".join(exact_patch(changes, read)).decode(errors="surrogateescape")
        )

    async def plan(
        self, to: Path | None = None, branch: str | None = None, skip: Sequence[str] = ()
    ) -> ApplyPlan:
        """Looks at the host and writes nothing. `skip` has files and folders to leave out."""
        found, changes, warnings = await asyncio.to_thread(self._routed, to, skip)
        await self._fetch(changes)
        application = Application(found, branch, self._comparison.final_folders)
        plan = await asyncio.to_thread(application.plan, self._spool.read, warnings)
        self._prepared.append(_Prepared(plan, application, changes))
        return plan

    async def preview(self, plan: ApplyPlan) -> str:
        """For people, the patch of just those changes that a plan brings."""
        changes = self._prepared_for(plan).changes
        return await asyncio.to_thread(readable_patch, changes, self._spool.read)

    async def apply(self, plan: ApplyPlan) -> str:
        """Carries out what `plan` returned, and says what was done."""
        if plan.conflicts:
            raise SandtowerError(plan.refusal, "conflict")
        if not plan.changes_anything:
            return f"Nothing to apply to {plan.target}: {plan.counts}."
        prepared = self._prepared_for(plan)
        digest = await asyncio.to_thread(self._patch_digest, prepared.changes)
        await self._record(f"to {_audited_place(plan)}: {plan.counts}; patch sha256 {digest}")
        commit = await to_the_end(self._carry_out(prepared, digest))
        return f"Applied to {plan.place}{f' as {commit[:12]}' if commit else ''}: {plan.counts}."

    async def close(self) -> None:
        await self._held.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _summarise(self, whole_workspace: bool) -> None:
        comparison = self._comparison
        comparison.find_renames(self._spool.read)
        self.files = [summarise(change, self._spool.read) for change in comparison.changes]
        self.root = "" if whole_workspace else comparison.root()
        self.ignored = list(map(public_path, comparison.ignored))
        self.cached = list(map(public_path, comparison.cached))
        self.warnings = [*self._task.file_warnings, *comparison.warnings()]
        if self._task.file_warnings and any(file.kind == "deleted" for file in self.files):
            self.warnings.append("A file that was not saved looks deleted.")

    def _for_patch(self, path: str | None) -> list[EntryChange]:
        changes, root = self._comparison.changes, self.root
        if path is None:
            changes = [change for change in changes if not root or change.lies_in(root)]
        elif not (changes := [change for change in changes if public_path(change.path) == path]):
            raise UsageError(f"The task did not change {shown(path)}.")
        return [c.rebased(f"{root}/") if c.lies_in(root) else c for c in changes]

    def _routed(
        self, to: Path | None, skip: Sequence[str]
    ) -> tuple[list[routes.HostRoute], list[EntryChange], list[str]]:
        changes, warnings = self._comparison.changes, [*_doubts(self._task), *self.warnings]
        changes = routes.without(changes, skip, self._task.spec.inputs)
        if self._task.unsaved or self._task.file_warnings:
            # A file that the snapshot lacks looks deleted.
            gone = [c.old.path for c in changes if c.old and c.kind in ("deleted", "renamed")]
            changes = [
                c if c.kind == "changed" else EntryChange(None, c.new) for c in changes if c.new
            ]
            if gone:
                warnings.append(left_out(gone, "that may be unsaved rather than deleted"))
        if to is None:
            inputs, folders = self._task.spec.inputs, self._comparison.input_folders
            found, strays = routes.routes_home(inputs, folders, changes)
            warnings += _left_out(strays, "in no input", "Add --to DIR --whole-workspace")
            if not found and self.default_target is None:
                raise UsageError("No input has changed, so name a folder with --to DIR.")
            found = found or [routes.HostRoute(self.default_target or Path(), "")]
        else:
            route, strays = routes.route_to(to, self.root, changes)
            found = [route]
            warnings += _left_out(strays, f"outside {shown(self.root)}/", "Add --whole-workspace")
        left, root = set(strays), self.root
        taken = [c.rebased(f"{root}/") if c.lies_in(root) else c for c in changes if c not in left]
        return found, taken, warnings

    def _prepared_for(self, plan: ApplyPlan) -> _Prepared:
        return next(prepared for prepared in self._prepared if prepared.plan is plan)

    async def _fetch(self, changes: Sequence[EntryChange]) -> None:
        await self._spool.fetch(entry for change in changes for entry in change.entries)

    def _patch_digest(self, changes: Sequence[EntryChange]) -> str:
        digest = hashlib.sha256()
        for piece in exact_patch(changes, self._spool.read):
            digest.update(piece)
        return digest.hexdigest()

    async def _carry_out(self, prepared: _Prepared, digest: str) -> str | None:
        task = self._task
        message = (
            f"Apply the changes of {one_line(task.name, 48)}\n\n"
            f"{one_line(task.spec.prompt, 500)}\n\n"
            f"Sandtower-Task: {task.id}\nSandtower-Patch: sha256:{digest}\n"
        )
        try:
            return await asyncio.to_thread(prepared.application.carry_out, message)
        except Exception as error:
            with contextlib.suppress(SandtowerError):  # The first error is the one to tell.
                await self._record(f"to {_audited_place(prepared.plan)} failed: {error}")
            raise

    async def _record(self, text: str) -> None:
        await self._connection.call(RecordApply(task=self._task.id, text=public_path(text)))


def _audited_place(plan: ApplyPlan) -> str:
    """The quotes tell a report, which hides host paths, where one with spaces ends."""
    return plan.model_copy(update={"target": f'"{plan.target}"'}).place


def _left_out(changes: Sequence[EntryChange], which: str, flags: str) -> list[str]:
    paths = [change.path for change in changes]
    return [left_out(paths, which, f"{flags} to include such files.")] if paths else []


def _doubts(task: Task) -> list[str]:
    """Reasons to think twice before applying a task's changes."""
    found = []
    if not task.ended:
        found.append(f"{task.name} is still {task.state}, so its changes may be half made.")
    elif task.state != "done":
        found.append(f"{task.name} ended as {task.state}, so its changes may be half made.")
    if task.unsaved and not task.ended:
        found.append(f"Some files were not saved. {task.unsaved}")
    if task.grade not in (None, "passed"):
        found.append(f"The grade of {task.name} is {task.grade}.")
    return found
