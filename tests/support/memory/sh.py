"""The few commands of `sh` that an in-memory container runs, one to a line or between `;`."""

import asyncio
import re
import shlex
import string


class Sh:
    """`write` gets each piece of output, and whether it is for stderr."""

    def __init__(self, container, role, environment, write):
        self.status = 0
        self._container = container
        self._role = role
        self._environment = environment
        self._write = write

    async def run(self, script):
        """False once it has met `exit`."""
        for command in re.split(r"[;\n]", script):
            await self._container.thawed.wait()
            words = shlex.split(string.Template(command).safe_substitute(self._environment))
            if words[:1] == ["exit"]:
                self.status = int(words[1])
                return False
            if words:
                await self._redirected(words)
        return True

    async def _redirected(self, words):
        files, path, to_stderr = self._container.files, None, words[-1] == ">&2"
        if to_stderr:
            words = words[:-1]
        elif len(words) > 2 and words[-2] in (">", ">>"):
            *words, how, path = words
            if path.startswith("/"):
                return self._complain(f"{path}: Read-only file system")
            files[path] = files.get(path, b"") if how == ">>" else b""
        self.status = 0
        output = await self._command(*words)
        if path:
            files[path] += output
        elif output:
            self._write(output, to_stderr)
        return None

    async def _command(self, name, *arguments):
        files = self._container.files
        match name, arguments:
            case "echo", _:
                return f"{' '.join(arguments)}\n".encode()
            case "cat", (path,) if path in files:
                return files[path]
            case "cat", (path,):
                self._complain(f"cat: {path}: No such file or directory")
            case "rm", (path,):
                del files[path]
            case "id", ("-u",):
                return f"{self._role.user}\n".encode()
            case "sleep", (seconds,):
                await asyncio.sleep(float(seconds))
            case "true", _:
                pass
            case _:
                raise NotImplementedError(f"the in-memory sh has no {name} {arguments}")
        return b""

    def _complain(self, text):
        self._write(f"{text}\n".encode(), True)
        self.status = 1
