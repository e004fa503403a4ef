"""Mending tasks: first their rows, then their files, and last what they are to go on from."""

import asyncio
import contextlib
import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from sandtower.core import events as ev
from sandtower.core.advice import resume
from sandtower.core.errors import SandtowerError
from sandtower.core.findings import Finding, ok, warn
from sandtower.core.state import Task
from sandtower.supervisor.journal import flaws, losses, pruning
from sandtower.supervisor.mending import copies
from sandtower.supervisor.mending.keeping import keep_lines
from sandtower.supervisor.mending.substitutes import substitute
from sandtower.supervisor.mending.survey import Harm, survey
from sandtower.supervisor.services import Services
from sandtower.supervisor.task.live import LiveTask

_LOSSES_TOLD = 50


class Mender:
    """Runs in the supervisor, while no prune does. Of a live task it only puts blobs back."""

    def __init__(self, services: Services, live: Mapping[str, LiveTask]) -> None:
        self._live = live
        self._services = services
        self._store = services.store
        self._said: dict[str, list[str]] = defaultdict(list)  # by the task's label
        self._with_losses: set[str] = set()

    async def mend(self, ids: Sequence[str], sources: Sequence[Path]) -> list[Finding]:
        home, journal = self._services.home, self._services.journal
        for task in sorted(set(ids) & set(await journal.query_in_thread(flaws.task_ids))):
            self._mend_rows(task)
            await asyncio.sleep(0)
        before = (await asyncio.to_thread(survey, home, ids)).harms
        for harm in before:
            if harm.broken and (live := self._live.get(harm.task.id)):
                with contextlib.suppress(SandtowerError):  # its sandbox may go at any time
                    await live.store_files_again()
        after = await asyncio.to_thread(copies.restore, home, self._store, before, sources)
        left = {harm.task.id: harm.broken for harm in after}
        for harm in before:
            if harm.broken != (still := left.get(harm.task.id, {})):
                share = "Some" if still else "All"
                self._say(harm.task, f"{share} of its damaged files are back, from good copies.")
        for harm in after:
            if harm.task.ended and not harm.flaws:
                await self._settle(harm)
        return self._findings()

    def _mend_rows(self, task_id: str) -> None:
        """Nothing here awaits, so the task cannot change between its review and its repair."""
        services = self._services
        if task_id in services.ledger.live:
            return
        task, found = services.journal.query_now(flaws.review, task_id)
        if not found:
            return
        if remains := [_as_bytes(remnant) for flaw in found for remnant in flaw.remains]:
            keep_lines(services.home, "rows", "rows.txt", remains)
        services.journal.write(*(flaw.repair for flaw in found))
        for flaw in found:
            self._say(task, flaw.result, flaw.is_loss)
        text = " ".join(["The journal was damaged.", *(flaw.result for flaw in found)])
        told: list[ev.Event] = [ev.Noted(task=task.id, text=text, level="warning")]
        if not task.ended:
            error = SandtowerError(f"{text} {resume(task.id)} carries on.", "journal")
            told += services.ledger.ending(task, "interrupted", error)
        services.ledger.emit(*told)

    async def _settle(self, harm: Harm) -> None:
        """Gives the task what is whole of its files, and records the rest as lost."""
        services, task = self._services, harm.task
        mended = await asyncio.to_thread(self._substitutes, harm)
        if mended is None and not harm.has_news:
            return
        spare: set[str] = set()
        if any(holding.is_snapshot and found.others for holding, found in harm.broken.items()):
            spare = await services.journal.query_in_thread(pruning.unclaimed, self._store, task.id)
        if services.ledger.task(task.id).seq != task.seq:
            return  # it has been resumed meanwhile
        lost = [holding.name for holding in harm.broken]
        record = functools.partial(
            losses.record, task=task.id, lost=lost, spare=spare, mended=mended
        )
        if mended:
            # Or else its model would go on as if nothing had happened to its files.
            told = ev.Intervened(task=task.id, action="say", text=mended.text, by="sandtower")
            services.ledger.emit(mended, told, also=record)
            self._say(task, mended.text, is_loss=bool(harm.broken))
        elif harm.broken:
            text = f"Beyond repair: {harm.describe_files()}."
            services.ledger.emit(ev.Noted(task=task.id, text=text, level="warning"), also=record)
        else:
            services.journal.write(record)

    def _substitutes(self, harm: Harm) -> ev.Mended | None:
        """They are always made from the originals, so that a copy that turns up later counts."""
        task, last = harm.task, harm.task.mended
        inputs = last.original_inputs if last else task.inputs
        snapshot = task.snapshot
        if last and last.snapshot == snapshot:  # it has not gone on since
            snapshot = last.original_snapshot
        names = [name for _, name in harm.history]
        # Any checkpoint that is newer than the original was made by a mend.
        older = harm.history[names.index(snapshot) if snapshot in names else 0 :]
        earlier = [(turn, name) for turn, name in [*older, (0, inputs)] if name != snapshot]
        new_inputs = substitute(self._store, inputs, ())
        new_files = substitute(self._store, snapshot, earlier)
        if (new_inputs.snapshot, new_files.snapshot) == (task.inputs, task.snapshot):
            return None
        said = []
        if new_files.snapshot != task.snapshot:
            said.append(self._losses_in("workspace", new_files.losses))
        if new_inputs.snapshot != task.inputs:
            said.append(self._losses_in("stored inputs", new_inputs.losses))
        return ev.Mended(
            task=task.id,
            text=" ".join(["Stored files of this task were damaged.", *said]),
            inputs=new_inputs.snapshot,
            snapshot=new_files.snapshot,
            original_inputs=inputs,
            original_snapshot=snapshot,
        )

    def _losses_in(self, place: str, phrases: list[str]) -> str:
        told = phrases[:_LOSSES_TOLD] or ["all is whole again"]
        if len(phrases) > _LOSSES_TOLD:
            lines = [phrase.encode() for phrase in phrases]
            path = keep_lines(self._services.home, "losses", "losses.txt", lines)
            where = path.relative_to(self._services.home.data)
            told.append(f"{where} in Sandtower's home lists all {len(phrases):,}")
        return f"In its {place}, {'; '.join(told)}."

    def _say(self, task: Task, sentence: str, is_loss: bool = False) -> None:
        self._said[task.label].append(sentence)
        if is_loss:
            self._with_losses.add(task.label)

    def _findings(self) -> list[Finding]:
        fix = "It can go on from what is whole, and its transcript says what was lost."
        details = {label: f"{label}: {' '.join(said)}" for label, said in self._said.items()}
        return [
            warn("mended", detail, fix) if label in self._with_losses else ok("mended", detail)
            for label, detail in details.items()
        ]


def _as_bytes(remnant: object) -> bytes:
    return remnant if isinstance(remnant, bytes) else str(remnant).encode()
