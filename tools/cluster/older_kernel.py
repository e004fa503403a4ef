"""Makes a container's kernel seem older, by adding to its seccomp profile.

A node runs this before `runc create`, with the name of a RuntimeClass and then runc's arguments.
"""

import errno
import json
import sys
from pathlib import Path

_LANDLOCK = ["landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self"]
_NEW_LISTENER = 8
_ALLOW = "SCMP_ACT_ALLOW"
_REFUSE = "SCMP_ACT_ERRNO"


def _seccomp_flag_is(value: int) -> dict[str, object]:
    flags = {"index": 1, "op": "SCMP_CMP_MASKED_EQ", "value": _NEW_LISTENER, "valueTwo": value}
    return {"names": ["seccomp"], "args": [flags]}


def _main(runtime_class: str, *arguments: str) -> None:
    added = [{"names": _LANDLOCK, "action": _REFUSE, "errnoRet": errno.ENOSYS}]
    if runtime_class == "no-listener":
        added += [
            {**_seccomp_flag_is(_NEW_LISTENER), "action": _REFUSE, "errnoRet": errno.EINVAL},
            {**_seccomp_flag_is(0), "action": _ALLOW},
        ]
    replaced = {name for rule in added for name in rule["names"]}

    path = Path(arguments[arguments.index("--bundle") + 1], "config.json")
    config = json.loads(path.read_text())
    profile = config["linux"].setdefault("seccomp", {"defaultAction": _ALLOW})
    rules = profile.get("syscalls", [])
    for rule in rules:
        rule["names"] = [name for name in rule["names"] if name not in replaced]
    profile["syscalls"] = [rule for rule in rules if rule["names"]] + added
    path.write_text(json.dumps(config))


if __name__ == "__main__":
    _main(*sys.argv[1:])
