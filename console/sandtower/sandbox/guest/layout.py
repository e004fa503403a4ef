"""Names that both sides of the container's wall agree on."""

WORKSPACE = "/workspace"

# Only the keeper can write here, so no block can change another's source, or how Python starts.
SCRIPTS = "/run/sandtower"
CHARTS_MODULE = "sandtower_charts"
KERNEL = SCRIPTS + "/sandtower-kernel.py"
STACKS_PIPE = SCRIPTS + "/stacks"
# The module `host_tools`, and the schemas that it reads. They are there only if the task has tools.
TOOLS_MODULE, TOOLS_LISTING = SCRIPTS + "/sandtower-tools.py", SCRIPTS + "/tools.json"
# The keeper's group can write here too, for the relay that listens for calls.
SOCKETS = SCRIPTS + "/sockets"
TOOLS_SOCKET = SOCKETS + "/tools"
# These two are there only if the code has a container of its own: a link to that one's cgroup, and
# what the cgroup does not count.
CODE_CGROUP, TALLY = SCRIPTS + "/.cgroup", SCRIPTS + "/.tally"
# SIGURG. A process with no handler ignores it, so asking for stacks cannot end one.
STACKS_SIGNAL = 23

# Where a back end cannot choose a process's group id, all the code's processes have this one. Each
# then carries its own group as its limit of file locks, which it cannot change.
MARKED_GROUP = 10001

# A Python that starts ahead of its script prints this, then waits for it on this descriptor.
AT_GATE, GATE = b"\0", 3
# A kernel is told of each block at the gate, and answers on this descriptor.
ANSWERS = 4
# A real-time signal, which a kernel takes as it does SIGINT.
SECOND_INTERRUPT = 40

# The kinds of frame that a guest program sends.
REPLY, NEWS, OUTPUT, GAP, CELL_END = 1, 2, 3, 4, 5
