"""Tables and lists that remember the line or row of each entry."""

from sandtower.settings.place import Steps

DEEPEST = 32


class LinedTable(dict[str, object]):
    """Keys with values, and the line of each key."""

    def __init__(self) -> None:
        self.lines: dict[str | int, int] = {}

    def add(self, key: str, value: object, line: int) -> None:
        if key in self:
            twice = f"the key {key[:60]} is given twice, first on line {self.lines[key]}. Keep one."
            raise Malformed(line, twice)
        self.lines[key] = line
        self[key] = value


class LinedList(list[object]):
    """At most `longest` entries, and the line of each."""

    def __init__(self, longest: int) -> None:
        self.longest = longest
        self.lines: dict[str | int, int] = {}

    def add(self, value: object, line: int) -> None:
        if len(self) == self.longest:  # at once, since millions of entries take long to parse
            raise Malformed(
                line,
                f"there are over {self.longest:,} entries, past the limit on tasks. "
                "Split the file, or raise limits.tasks in config.toml.",
            )
        self.lines[len(self)] = line
        self.append(value)


class Malformed(Exception):
    """A file breaks the rules of its format, at this line or row."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def too_deep(line: int) -> Malformed:
    return Malformed(line, "this is nested too deeply to be a task.")


def line_of(node: object, steps: Steps) -> int | None:
    """The line of the entry, or else of the nearest one that holds it."""
    line = None
    for step in steps:
        if not isinstance(node, LinedTable | LinedList) or step not in node.lines:
            break
        line = node.lines[step]
        node = node[str(step)] if isinstance(node, LinedTable) else node[int(step)]
    return line
