"""A network of a test's own, in which it may answer for DNS and pull the plug."""

import ctypes
import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.processes import needs_root, program

_CLONE_NEWNET = 0x40000000


def ip(*words):
    subprocess.run([program("ip"), *words], check=True)


def name_server():
    """The address at which the system's resolver asks first."""
    listed = re.findall(r"^nameserver\s+([\d.]+)", Path("/etc/resolv.conf").read_text(), re.M)
    return [*listed, "127.0.0.1"][0]


@contextmanager
def own_network():
    """Moves this thread, and all that it starts, to a namespace that has only a loopback device."""
    needs_root("for a network namespace")
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as before:
        assert libc.unshare(_CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            ip("link", "set", "lo", "up")
            ip("address", "replace", f"{name_server()}/32", "dev", "lo")
            yield
        finally:
            libc.setns(before.fileno(), _CLONE_NEWNET)


@contextmanager
def unplugged():
    ip("link", "set", "lo", "down")
    try:
        yield
    finally:
        ip("link", "set", "lo", "up")
