"""The only ways into the cluster's network: ports on the machine's loopback."""

import socket
import sys
from pathlib import Path

from tools.cluster.processes import Processes, wait_for


class Gateway:
    """One port, which a forwarder of its own serves."""

    def __init__(self, processes: Processes, name: str) -> None:
        self._processes = processes
        self._name = name
        self._orders = processes.folder / f"{name}.sock"
        self._port = processes.folder / f"{name}.port"

    @property
    def port(self) -> int:
        return int(self._port.read_text())

    def open(self, inner_port: int | None = None) -> None:
        """Takes a free port, which leads to `inner_port` or else to the same number inside."""
        with socket.create_server(("127.0.0.1", 0)) as trial:
            address = trial.getsockname()
        # Only a port that was asked for by number stays bound while its socket does not listen.
        with socket.create_server(address) as listener:
            self._port.write_text(str(address[1]))
            script = Path(__file__).with_name("forwarder.py")
            command = [sys.executable, "-IS", script, str(inner_port or self.port), self._orders]
            self._processes.start(self._name, command, stdin=listener.fileno())
        self.accept()

    def close(self) -> None:
        self._processes.kill(self._name)
        self._orders.unlink(missing_ok=True)

    def accept(self) -> None:
        self._order(b"accept\n")

    def refuse(self) -> None:
        """Resets the open connections, and refuses new ones until `accept`."""
        self._order(b"refuse\n")

    def cut(self) -> None:
        self._order(b"cut\n")

    def _order(self, order: bytes) -> None:
        with socket.socket(socket.AF_UNIX) as connection:

            def connected() -> bool:
                self._processes.require(self._name)
                return connection.connect_ex(str(self._orders)) == 0

            wait_for(connected, self._name)
            connection.sendall(order)
            connection.recv(1)  # it closes when the order has been carried out
