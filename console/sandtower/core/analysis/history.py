"""The statements that a kernel has run, and the search for those that a name depends on."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable

from sandtower.core.analysis.names import NameEffect
from sandtower.core.analysis.statements import END, RESULT, RESULT_NAMES, START, Statement


class StatementHistory:
    """It only grows, since a block may have failed before it bound a name anew."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.variables: set[str] = set()  # the names that something other than an import has bound
        # For each part that a statement can have in a name, the numbers of those that have it.
        self.index: defaultdict[tuple[str, str], list[int]] = defaultdict(list)

    def add(self, statement: Statement) -> None:
        names = statement.names
        self.statements.append(statement)
        self.variables |= names.binds | names.declared
        parts: dict[str, Iterable[str]] = {
            "binds": names.bound,
            "changes": names.effects,
            "changes later": names.deferred_effects,
            "reads": statement.since,
        }
        for part, found in parts.items():
            for name in found:
                self.index[part, name].append(statement.number)


class SourceSearch:
    """Finds the statements that made a name what it is. No statement is found twice.

    One that has at least the effect `least` on a variable counts as making it.
    """

    def __init__(self, history: StatementHistory, least: NameEffect) -> None:
        self._history = history
        self._least = least
        self._unseen: dict[tuple[str, str], list[int]] = {}
        self._found: set[int] = set()

    def sources_of_name(self, name: str) -> list[Statement]:
        makers = self._makers(name, START, END)
        if RESULT_NAMES.fullmatch(name):
            makers += self._makers(RESULT, START, END)
        return self.with_sources(makers)

    def with_sources(self, statements: Iterable[Statement]) -> list[Statement]:
        waiting, found = list(statements), []
        while waiting:
            statement = waiting.pop()
            if statement.number not in self._found:
                self._found.add(statement.number)
                found.append(statement)
                for name, since in statement.since.items():
                    deferred = name in statement.names.deferred_reads
                    waiting += self._makers(name, since, END if deferred else statement.number)
        return found

    def _makers(self, name: str, since: int, until: int) -> list[Statement]:
        least = self._least if name in self._history.variables else NameEffect.STORE
        makers = self._take("binds", name, since, until)
        # A later change counts too, since what was made from the object may still hold it.
        for statement in self._take("changes", name, since, END):
            if statement.names.effects[name] >= least:
                makers.append(statement)
        for statement in self._take("changes later", name, START, END):
            if statement.names.deferred_effects[name] >= least:
                makers += self._with_callers(statement)
        return makers

    def _with_callers(self, definition: Statement) -> list[Statement]:
        """A function that changes a name does so when it is called, with what it is given."""
        found, waiting = [definition], list(definition.names.binds)
        while waiting:
            name = waiting.pop()
            for caller in self._take("reads", name, START, END):
                found.append(caller)
                if name in caller.names.deferred_reads:
                    waiting += caller.names.binds
        return found

    def _take(self, part: str, name: str, since: int, until: int) -> list[Statement]:
        key = (part, name)
        if key not in self._history.index:
            return []
        if key not in self._unseen:
            self._unseen[key] = list(self._history.index[key])
        unseen = self._unseen[key]
        span = slice(bisect_left(unseen, since), bisect_left(unseen, until))
        taken = unseen[span]
        del unseen[span]
        return [self._history.statements[number] for number in taken]
