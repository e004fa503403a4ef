"""Whether an endpoint is answering, and if it is not, when to try it again and when to give up."""

import random
from dataclasses import replace

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import ModelSpec
from sandtower.core.units import format_duration
from sandtower.models.faults import LATER, Fault

DEFAULT_RETRIES = 5
FIRST_WAIT = 0.5
# An endpoint that has never answered is more likely mistyped than briefly away.
NEVER_REACHED = 5.0
_BARRED_AFTER = 3  # refusals in a row, of the same kind
_BARRED_FOR = 30.0  # a task that comes later may find that a person has acted
# A server's error may be due to one prompt. It ends no other task until so many have met it.
_WITNESSES, _WITNESSES_IF_NEVER_ANSWERED = 3, 10
_PROBE_TIME = 15.0  # for which a silent probe holds back the next
_LONGEST_PAUSE = 60.0  # after it, one call finds out whether a longer Retry-After still holds
# A fault that no call has met for this long, as while its batch is paused, proves nothing.
_STALE = 2 * _LONGEST_PAUSE


def backoff(failures: int, lasted: float) -> float:
    """Doubles up to 10 s, and goes on to a minute as a fault lasts."""
    longest = min(max(lasted / 20, 10.0), _LONGEST_PAUSE)
    wait = min(FIRST_WAIT * 2.0 ** min(failures - 1, 10), longest)
    return round(wait * random.uniform(0.8, 1.0), 2)


def out_of_patience(fault: Fault, patience: float) -> SandtowerError:
    worth_waiting = replace(fault, fix=LATER) if fault.kind == "down" else fault
    return worth_waiting.error(f"waited {format_duration(patience)}, the model_patience")


class Health:
    """Follows an endpoint's failures since its last answer."""

    def __init__(self) -> None:
        self.has_answered = False
        self.fault: Fault | None = None  # the latest, until a call is answered
        self.failures = 0  # in a row
        self.since = 0.0
        self.next_try = 0.0
        self.rounds = 0  # calls that were in flight together fail as one round
        self._failed_at = 0.0
        self._alike = 0
        self._witnesses: set[str] = set()  # the tasks whose calls have failed

    @property
    def down(self) -> bool:
        """One failure may be the call's own. While it is down, calls go one at a time."""
        return self.fault is not None and self.fault.kind == "down" and self.failures > 1

    def answered(self, sent: float) -> None:
        self.has_answered = True
        # A call that was let in before the credit ran out proves nothing.
        if not (self.fault and self.fault.kind == "barred" and sent < self.since):
            self._clear()

    def failed(self, fault: Fault, task: str, sent: float, now: float) -> None:
        self._witnesses.add(task)
        if fault.kind in ("limited", "crowded"):
            self.has_answered = True
        if self.fault is None or sent - self._failed_at > _STALE:
            self.since = now
        self._alike = self._alike + 1 if self.fault and self.fault.code == fault.code else 1
        self.fault = fault
        self.failures += 1
        if sent >= self._failed_at or not self.rounds:
            self.rounds += 1
            self._failed_at = now
        self.next_try = now + self.pause(now)

    def pause(self, now: float) -> float:
        """How long to leave the endpoint alone."""
        asked = self.fault.retry_after if self.fault else None
        return min(asked, _LONGEST_PAUSE) if asked else backoff(self.rounds or 1, now - self.since)

    def probing(self, now: float) -> None:
        self.next_try = now + _PROBE_TIME

    def try_afresh(self) -> None:
        """A person has started something, and may have mended the cause."""
        if self.down and self.has_answered:
            self.next_try = 0.0
        else:
            self._clear()

    def verdict(
        self, task: str, model: ModelSpec, waiting_since: float, now: float
    ) -> SandtowerError | None:
        """The error that ends a task which waits for this endpoint, once waiting is of no use."""
        if (fault := self.fault) is None or now - self._failed_at > _STALE:
            return None
        if fault.kind == "barred":
            stopped = self._alike >= _BARRED_AFTER and now - self._failed_at < _BARRED_FOR
            return fault.error() if stopped else None
        if fault.kind == "down" and fault.code != "model_unreachable":
            enough = _WITNESSES if self.has_answered else _WITNESSES_IF_NEVER_ANSWERED
            if task not in self._witnesses and len(self._witnesses) < enough:
                return None
        if not self.has_answered:
            mistyped = fault.code == "model_unreachable" and now - self.since >= NEVER_REACHED
            if mistyped or self.rounds > max(model.retries or 0, DEFAULT_RETRIES):
                return fault.error(f"{self.rounds} attempts" if self.rounds > 1 else "")
        if now - max(self.since, waiting_since) >= model.patience:
            return out_of_patience(fault, model.patience)
        return None

    def _clear(self) -> None:
        self.fault, self.next_try = None, 0.0
        self._witnesses.clear()
        self.failures = self.rounds = self._alike = 0
