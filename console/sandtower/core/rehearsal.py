"""What a waiting block did in a throwaway copy of its task's files."""

from collections.abc import Collection
from typing import Literal

from sandtower.core.analysis.usage import HintKind
from sandtower.core.blocks import Outcome
from sandtower.core.model import Model
from sandtower.core.outcomes import name_outcome
from sandtower.core.spec import TaskSpec
from sandtower.core.units import plural

EffectKind = Literal[
    "delete", "truncate", "overwrite", "rename", "append", "mode", "create", "more"
]
DifferenceKind = Literal[
    "mounts", "network", "variables", "kernel", "tmp", "processes", "chance", "detection"
]

DESTRUCTIVE: tuple[EffectKind, ...] = ("delete", "truncate", "overwrite")
DIFFERENCE_LABELS: dict[DifferenceKind, str] = {
    "mounts": "read-only mounts",
    "network": "no network",
    "variables": "no --env",
    "kernel": "replayed variables",
    "tmp": "empty /tmp",
    "processes": "no old processes",
    "chance": "time and chance",
    "detection": "code can detect it",
}


class Effect(Model):
    """What a block did to one file or folder. The kind `more` sums up those past the bound."""

    kind: EffectKind
    path: str | None
    text: str  # as in "deletes sales.csv, which is an input"
    to: str | None = None  # a rename's new path
    files: int = 1
    inputs: int = 0  # how many of those files the task was given


class Difference(Model):
    """One way in which the real run can differ from a rehearsal."""

    kind: DifferenceKind
    text: str


class Replay(Model):
    """The earlier blocks that were run again to rebuild a kernel's variables."""

    ran: int = 0
    failed: int = 0  # of those that ran
    denied: int = 0  # left out, since a rule now denies them
    late: int = 0  # left out, since the time for them had passed
    unfinished: int = 0  # left out, since they timed out or were stopped when they really ran


class Rehearsal(Model):
    """The result of one rehearsal."""

    by: str
    outcome: Outcome
    exit_code: int | None
    seconds: float
    output: str
    effects: tuple[Effect, ...] | None  # the most dangerous first; None if they cannot be told
    warnings: tuple[str, ...] = ()  # why the real run may do more than `effects`
    differences: tuple[Difference, ...] = ()
    replay: Replay | None = None  # given for Python that runs in a kernel

    @property
    def headline(self) -> str:
        return name_outcome(self.outcome, self.exit_code)

    @property
    def sentences(self) -> list[str]:
        """Its effects in words, which say so if there are none."""
        if self.effects is None:
            return ["its effects are unknown"]
        if self.effects:
            return [effect.text for effect in self.effects]
        if self.warnings:
            return ["no change was seen, which does not show that the block is safe"]
        return ["changes no file in /workspace"]

    @property
    def report(self) -> str:
        """All of it as plain text. The block's output stands behind a margin."""
        lines = [f"! {warning}" for warning in self.warnings]
        lines += [f"* {sentence}" for sentence in self.sentences]
        printed = self.output.rstrip()
        lines.append("Its output:" if printed else "It printed nothing.")
        lines += [f"| {line}" for line in printed.split("\n") if printed]
        lines.append("The real run can differ:")
        lines += [f"- {difference.text}" for difference in self.differences]
        return "\n".join(lines)


def differences(spec: TaskSpec, replay: Replay | None, code_has_run: bool) -> list[Difference]:
    """Those that apply to this task, beginning with the ones that can hide the most."""
    texts: dict[DifferenceKind, str] = {}
    if writable := spec.sandbox.writable_targets:
        texts["mounts"] = f"It can write to {', '.join(writable)}, which the rehearsal could not."
    if spec.network.mode != "none":
        texts["network"] = "It has a network, and the rehearsal had none."
    if names := spec.sandbox.env:
        texts["variables"] = f"It has {', '.join(names)} in its environment, unlike the rehearsal."
    if replay and code_has_run:
        texts["kernel"] = (
            f"The rehearsal's variables were rebuilt by replaying {plural(replay.ran, 'block')}, "
            "and may differ from the real kernel's."
        )
    if code_has_run:
        texts["tmp"] = "What earlier code left in /tmp was not copied."
        texts["processes"] = "Background processes of earlier code did not run in the rehearsal."
    texts["chance"] = "Time and chance may lead the code another way."
    texts["detection"] = "Code can tell that it is being rehearsed, and behave differently."
    return [Difference(kind=kind, text=text) for kind, text in texts.items()]


def reach_warnings(spec: TaskSpec, code: str, hints: Collection[HintKind]) -> list[str]:
    """Code that meets a wall of the rehearsal's may pass over the failure, and seem harmless."""
    warnings = []
    if writable := spec.sandbox.writable_targets:
        warnings.append(f"The real run can change {', '.join(writable)}, which this does not show.")
    if spec.network.mode != "none" and ("network" in hints or "spawn" in hints):
        warnings.append("It may use the network, and then do more in the real run.")
    if named := [name for name in spec.sandbox.env if name in code]:
        warnings.append(f"It names {', '.join(named)}, which only the real run has.")
    return warnings


def replay_warnings(replay: Replay) -> list[str]:
    faults = {
        "failed when replayed": replay.failed,
        "could not be replayed under the deny rules": replay.denied,
        "could not be replayed in time": replay.late,
        "had not run to the end, and could not be replayed": replay.unfinished,
    }
    return [
        f"{plural(count, 'earlier block')} {fault}, so variables may be missing or wrong."
        for fault, count in faults.items()
        if count
    ]
