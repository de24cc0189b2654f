"""Programs, ports and waiting."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
_PLACES = [
    ROOT / ".tools/ftp/usr/sbin",
    ROOT / ".tools/conda/bin",
    *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True),
    *os.environ["PATH"].split(os.pathsep),
    "/usr/sbin",
]
# Below the range that outgoing connections use, and apart for each test process, so that a
# port stays free while its server restarts.
_FIRST_PORT = 12000 + 1000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw15")[2:])
_ports = (_FIRST_PORT + (os.getpid() * 37 + step) % 1000 for step in count())


def program(name):
    found = shutil.which(name, path=os.pathsep.join(map(str, _PLACES)))
    return found or pytest.skip(f"{name} is not installed: see .ci/install")


def needs_root(why):
    if os.geteuid():
        pytest.skip(f"needs root, {why}")


def free_port():
    for port in _ports:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("", port))
            return port
    raise AssertionError


def wait_for(condition, what="", seconds=90):
    deadline = time.monotonic() + seconds
    while True:
        asked_at = time.monotonic()
        if result := condition():
            return result
        assert asked_at < deadline, f"waited {seconds} s for {what or condition}"
        # Asking must not take the processor from what is waited for.
        time.sleep(min(max(0.03, 5 * (time.monotonic() - asked_at)), 0.5))


def processes_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            found += [process] * (process / "cwd").readlink().is_relative_to(folder)
    return found


def peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1000


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process(subprocess.Popen):
    """In a process group of its own, which ends with the `with` block."""

    def __init__(self, command, log, port=None, **options):
        self.log_path = Path(log)
        with self.log_path.open("ab") as file:
            super().__init__(
                list(map(str, command)),
                **{"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file} | options,
                start_new_session=True,
            )
        if port:
            wait_for(lambda: self.poll() is not None or is_listening(port), command[0])
            assert self.poll() is None, self.log

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def __exit__(self, *error):
        if self.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()


def browsers_in(folder):
    """The ids of all processes of the browsers whose profiles lie in `folder`."""
    sessions, theirs = {}, set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if arguments := (process / "cmdline").read_text(errors="replace"):  # A zombie has none.
                sessions[int(process.name)] = session = os.getsid(int(process.name))
                theirs |= {session} if f"--user-data-dir={folder}" in arguments else set()
    return [number for number, session in sessions.items() if session in theirs]
