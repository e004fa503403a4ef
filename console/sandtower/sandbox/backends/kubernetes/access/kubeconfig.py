"""Choosing a context by kubectl's rules, without the client, which takes a second to import."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from sandtower.core.errors import BackendUnavailable
from sandtower.core.model import Model
from sandtower.core.text import one_line

_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class ChosenContext(Model):
    """A context with its cluster's and user's entries, in which all paths are absolute."""

    name: str = ""
    namespace: str = ""
    cluster: dict[str, Any] = Field(repr=False)
    user: dict[str, Any] = Field(default={}, repr=False)


def choose_context(files: Sequence[Path], name: str | None) -> ChosenContext:
    """The context of this name, or else the current one. The first file to set a thing wins."""
    documents = {file: _read(file) for file in files}
    where = one_line(", ".join(map(str, files)), 400)

    def find(kind: str, wanted: object, advice: str) -> dict[str, Any]:
        entries: dict[str, dict[str, Any]] = {}
        for file, document in documents.items():
            entries = _entries(file, document, kind) | entries
        if wanted and str(wanted) in entries:
            return entries[str(wanted)]
        lack = f"no {kind} {one_line(str(wanted))!r}" if wanted else f"no current {kind}"
        known = one_line(", ".join(sorted(entries)), 400) or "none"
        raise BackendUnavailable(f"There is {lack} in {where}. {advice} Its {kind}s are: {known}.")

    current = (document.get("current-context") for document in documents.values())
    name = name or str(next(filter(None, current), ""))
    context = find("context", name, "Set kubernetes.context, or run `kubectl config use-context`.")
    advice = f"Correct the context {one_line(name)!r}."
    return ChosenContext(
        name=name,
        namespace=str(context.get("namespace", "")),
        cluster=find("cluster", context.get("cluster"), advice),
        user=find("user", context["user"], advice) if "user" in context else {},
    )


def _read(file: Path) -> dict[str, Any]:
    import yaml  # Every command imports this module, and few of them read a kubeconfig.

    try:
        document = yaml.load(file.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        document = json.loads(json.dumps(document, default=str, skipkeys=True))  # It has dates.
    except OSError as error:
        raise _malformed(file, str(error.strerror)) from None
    except yaml.MarkedYAMLError as error:  # Its own text quotes the line, which may be a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _malformed(file, f"line {line} is not YAML ({error.problem})") from None
    except (yaml.YAMLError, ValueError):
        raise _malformed(file, "it is not YAML in UTF-8") from None
    if not isinstance(document, dict | None):
        raise _malformed(file, "it is not a table of clusters, contexts and users")
    return document or {}


def _entries(file: Path, document: dict[str, Any], kind: str) -> dict[str, dict[str, Any]]:
    entries = {}
    try:
        for item in document.get(f"{kind}s") or []:
            name = str(item["name"])
            if name in entries:
                raise _malformed(file, f"two {kind}s are named {name!r}")
            entry = {key: value for key, value in (item.get(kind) or {}).items() if value}
            entry |= {key: str(file.parent / entry[key]) for key in _PATHS if key in entry}
            if "/" in entry.get("exec", {}).get("command", ""):
                entry["exec"]["command"] = str(file.parent / entry["exec"]["command"])
            entries[name] = entry
    except (AttributeError, LookupError, TypeError):
        raise _malformed(file, f"{kind}s is not a list of named, well-formed entries") from None
    return entries


def _malformed(file: Path, problem: str) -> BackendUnavailable:
    return BackendUnavailable(
        f"Cannot use the kubeconfig {one_line(str(file))}: {one_line(problem)}. "
        "Correct it, or name another in KUBECONFIG."
    )
