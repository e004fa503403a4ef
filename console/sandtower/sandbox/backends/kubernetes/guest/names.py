"""Names that the host and a pod's programs agree on."""

from sandtower.sandbox.guest.layout import SCRIPTS

GRACE = 35.0  # seconds for which a pod waits for an owner that it cannot hear
UNHEARD = 75  # the exit code with which it then ends
OWNER = "owner"  # the caller whose silence ends the pod

# The code's container sees this folder read-only.
PORTER_PROGRAM, SPAWNER_PROGRAM = SCRIPTS + "/.porter.py", SCRIPTS + "/.spawner.py"
DOOR_SOCKET, SPAWNER_SOCKET = SCRIPTS + "/.door", SCRIPTS + "/.spawner"

# The kinds of frame on a line. Each but the first and the last belongs to one errand.
BEAT, ORDER, INPUT, END_OF_INPUT, RESIZE, CLOSE, CREDIT, OUTPUT, ERRORS, EXIT, QUIT = range(11)
# The bytes that may be on their way to one reader, so that a slow one holds up no other.
WINDOW = 2 << 20
LARGEST_FRAME = 256 << 10
