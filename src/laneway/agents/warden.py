"""The parent of an agent with no sandbox. It ends that agent's whole tree when either side goes.

The gateway runs this file as `warden.py LIFELINE LIBRARY COMMAND...`, where LIFELINE is a socket
whose other end only the gateway holds. The kernel closes that end however the gateway dies, so
nothing outlives it. On Linux the warden also adopts the orphans below it, so a child can't slip
away by starting a session of its own. The warden's last act is to write the agent's exit status
to the lifeline.

One runs beside every such agent, so it starts without `site` and imports as little as it can.
"""

import ctypes
import os
import select
import signal
import sys
import time

GRACE = 1.5
"""Seconds between SIGTERM and SIGKILL."""

_PR_SET_CHILD_SUBREAPER = 36
_CANNOT_RUN = 127


class Family:
    """The agent, and everything that descends from it."""

    def __init__(self, command: list[str]) -> None:
        self.status: int | None = None
        # Python ignores these two signals, and a program would inherit that.
        ignored = (signal.SIGPIPE, signal.SIGXFSZ)
        self._agent = os.posix_spawn(
            command[0], command, os.environ, setpgroup=0, setsigdef=ignored
        )

    def reap(self) -> bool:
        """Collect the children that have exited, and say whether any are left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if pid == self._agent:
                self.status = os.waitstatus_to_exitcode(status)

    def end(self) -> None:
        deadline = time.monotonic() + GRACE
        self._signal(signal.SIGTERM)
        while self.reap() and time.monotonic() < deadline:
            time.sleep(0.005)
        # A process can fork while it is being killed, and one that is root's never goes.
        for _ in range(50):
            self._signal(signal.SIGKILL)
            if not self.reap():
                return
            time.sleep(0.02)

    def _signal(self, number: int) -> None:
        # Where orphans aren't adopted, the agent's process group still finds most of them.
        targets = [] if sys.platform == "linux" else [-self._agent]
        if self.reap():
            import psutil

            targets += [process.pid for process in psutil.Process().children(recursive=True)]
        for target in targets:
            try:
                os.kill(target, number)
            except (ProcessLookupError, PermissionError):
                continue


def main(lifeline: int, command: list[str]) -> None:
    os.set_inheritable(lifeline, False)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)

    try:
        family = Family(command)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os.write(lifeline, b"%d" % _CANNOT_RUN)
        return
    # The gateway must see these pipes close when the agent closes them.
    os.closerange(0, 2)

    while family.reap() and family.status is None:
        ready, _, _ = select.select([lifeline, signals], [], [])
        if lifeline in ready or set(os.read(signals, 4096)) != {signal.SIGCHLD}:
            break
    family.end()
    if family.status is not None:
        os.write(lifeline, b"%d" % family.status)


if __name__ == "__main__":
    sys.path.append(sys.argv[2])
    main(int(sys.argv[1]), sys.argv[3:])
