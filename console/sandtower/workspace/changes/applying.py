"""One apply, from its plan to its writing."""

import os
from collections.abc import Collection, Sequence

from sandtower.core.changes import ApplyConflict, ApplyPlan, ApplyStep
from sandtower.workspace.changes.branching import NewBranch
from sandtower.workspace.changes.host_folder import HostFolder
from sandtower.workspace.changes.pairs import ReadFile
from sandtower.workspace.changes.planning import SitePlan
from sandtower.workspace.changes.routes import HostRoute
from sandtower.workspace.changes.writing import FolderWork, write_folders
from sandtower.workspace.folders import folders_above
from sandtower.workspace.manifest import public_path
from sandtower.workspace.repositories import refuse_inside_repository


class Application:
    """Brings changes along their routes, to the files there or to a new branch.

    `final_folders` are those that the workspace still has. Its methods block.
    """

    def __init__(
        self, routes: Sequence[HostRoute], branch: str | None, final_folders: Collection[str]
    ) -> None:
        self._routes = routes
        self._branch_name = branch
        self._final_folders = final_folders
        self._branch: NewBranch | None = None
        self._plans: list[tuple[HostRoute, SitePlan]] = []

    def plan(self, read: ReadFile, warnings: Sequence[str] = ()) -> ApplyPlan:
        """Writes nothing."""
        folders = list(dict.fromkeys(route.folder for route in self._routes))
        for folder in folders:
            refuse_inside_repository(folder)
        if self._branch_name is not None:
            self._branch = NewBranch(self._branch_name, folders)
        self._plans = [(route, self._decided(route, read)) for route in self._routes]
        steps: dict[str, ApplyStep] = {}
        conflicts = []
        for route, plan in self._plans:
            start = f"{route.folder}/" if len(folders) > 1 else ""
            for path, reason in plan.conflicts.items():
                conflicts.append(ApplyConflict(path=public_path(start + path), reason=reason))
            for path, action in plan.actions.items():
                step = ApplyStep(path=public_path(start + path), action=action)
                if steps.setdefault(start + path, step) is not step:
                    reason = "it went in as two inputs, and the task changed both"
                    conflicts.append(ApplyConflict(path=step.path, reason=reason))
        return ApplyPlan(
            target=public_path(", ".join(map(os.fspath, folders))),
            branch=self._branch_name,
            steps=tuple(steps.values()),
            conflicts=tuple(conflicts),
            warnings=tuple(warnings),
        )

    def carry_out(self, message: str) -> str | None:
        """Of a plan with no conflict. On a branch, returns the id of the commit with `message`."""
        assert not any(plan.conflicts for _, plan in self._plans)
        if self._branch:
            work = [(route.folder, plan.operations) for route, plan in self._plans]
            return self._branch.commit(work, message)
        write_folders([self._work(route, plan) for route, plan in self._plans])
        return None

    def _decided(self, route: HostRoute, read: ReadFile) -> SitePlan:
        paths = {entry.path for change in route.changes for entry in change.entries}
        site = self._branch.site(route.folder, paths) if self._branch else HostFolder(route.folder)
        plan = SitePlan(site, read)
        plan.decide(route.changes, route.links_allowed)
        return plan

    def _work(self, route: HostRoute, plan: SitePlan) -> FolderWork:
        deleted = [operation.path for operation in plan.operations if not operation.new]
        above = {folder for path in deleted for folder in folders_above(path)}
        abandoned = [folder for folder in above if route.prefix + folder not in self._final_folders]
        abandoned.sort(reverse=True)
        return FolderWork(route.folder, plan.operations, plan.in_the_way, abandoned)
