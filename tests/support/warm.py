"""Starts `python -m crawler...` and `python -m scrapy` by forking a parent that has imported them.

Importing is most of what a short crawl costs. A forked process is a real child of whoever asked for
it, with its own arguments, environment, files and network, so a test cannot tell the difference.
With COLD_START in its environment, a process starts as it does for a user.
"""

import atexit
import ctypes
import gc
import inspect
import json
import os
import pkgutil
import runpy
import socket
import subprocess
import sys
import threading
import warnings
from functools import cache
from importlib import import_module
from pathlib import Path

# An interpreter reads these only when it starts.
_NEED_A_NEW_INTERPRETER = {"COLD_START", "PYTHONPATH", "LD_PRELOAD"}
_START_NO_OTHERS = {"crawler.extract.child", "changes", "export", "search", "seed", "status"}
_LIBRARIES = (
    *("scrapy.cmdline", "scrapy.core.engine", "twisted.internet.asyncioreactor", "rich.progress"),
    *("psycopg", "tldextract", "chardet", "parsel"),
)
_PACKAGES = ("crawler", "scrapy.commands", "scrapy.extensions", "scrapy.downloadermiddlewares")
_PACKAGES += ("scrapy.spidermiddlewares",)
_PR_SET_CHILD_SUBREAPER, _CLONE_NEWNET, _MADV_COLLAPSE = 36, 0x40000000, 25
_CAPABILITIES_3, _OVERRIDE_RIGHTS = 0x20080522, 0b110
_libc = ctypes.CDLL(None, use_errno=True)
_start_cold = subprocess.Popen._execute_child


def install():
    """From now on, this process's `subprocess` calls use a warm parent where they can."""
    if sys.platform == "linux" and "COLD_START" not in os.environ:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-P", __file__, str(theirs.fileno())]
            subprocess.Popen(command, pass_fds=[theirs.fileno()], start_new_session=True)
        _use(ours)


def _use(parent):
    # The parent forks twice, and the orphan then becomes our own child.
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    lock, signature = threading.Lock(), inspect.signature(_start_cold)

    def start(*arguments):
        call = signature.bind(*arguments).arguments
        if not (job := _job_of(call)):
            return _start_cold(*arguments)
        ends = [call[name] for name in ("p2cread", "c2pwrite", "errwrite")]
        files = [number if end == -1 else end for number, end in enumerate(ends)]
        with lock, open("/proc/thread-self/ns/net") as network:  # noqa: PTH123
            sent = [network.fileno(), *files, *call["pass_fds"]]
            socket.send_fds(parent, [json.dumps(job).encode()], sent)
            call["self"].pid, call["self"]._child_created = int(parent.recv(20)), True
        pipes = ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
        return call["self"]._close_pipe_fds(*map(call.get, pipes))

    subprocess.Popen._execute_child = start


def _job_of(call):
    if call["shell"] or call["preexec_fn"] or not isinstance(call["args"], list | tuple):
        return None
    words, environment = list(map(os.fsdecode, call["args"])), dict(call["env"] or os.environ)
    is_safe_path = words[1:2] == ["-P"]
    command = words[2 + is_safe_path :]
    if words[0] != sys.executable or words[1 + is_safe_path :][:1] != ["-m"]:
        return None
    if not command[0].startswith(("crawler", "scrapy")) or _NEED_A_NEW_INTERPRETER & {*environment}:
        return None
    return {
        "command": command,
        "environment": environment,
        "folder": os.path.realpath(call["cwd"] or "."),
        "is_safe_path": is_safe_path,
        "is_new_session": call["start_new_session"],
        "files": [0, 1, 2, *call["pass_fds"]],
    }


def _import_everything():
    for name in _LIBRARIES:
        import_module(name)
    for name in _PACKAGES:
        for module in pkgutil.walk_packages(import_module(name).__path__, f"{name}."):
            if not module.name.endswith("__main__"):
                with warnings.catch_warnings(action="ignore"):
                    import_module(module.name)
    from crawler.config import Config

    Config.model_rebuild(force=True)
    # Scrapy logs its libraries' versions at each start, which it reads from their metadata.
    versions = import_module("scrapy.utils.versions")
    versions._version = cache(versions._version)
    versions.get_versions()
    gc.freeze()
    gc.set_threshold(20_000)


def _use_huge_pages():
    """A fork copies the page table, which this makes small. An old kernel ignores it."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, mode, _, _, inode, *_ = line.split()
        if (mode, inode) == ("rw-p", "0"):
            start, end = (int(address, 16) for address in span.split("-"))
            _libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_COLLAPSE)


def _serve(client):
    """Returns only in a new process, with that process's job and files."""
    while True:
        message, files, *_ = socket.recv_fds(client, 1 << 17, 20)
        if not message:
            os._exit(0)
        reader, writer = os.pipe()
        if not (middle := os.fork()):
            if child := os.fork():
                os.write(writer, b"%d" % child)
                os._exit(0)
            for number in (reader, writer, client.detach()):
                os.close(number)
            return json.loads(message), files
        os.waitpid(middle, 0)
        client.send(os.read(reader, 20))
        for number in (reader, writer, *files):
            os.close(number)


def _fork_own_parent(job, files):
    """A process may start others in turn. Returns the job that the caller is to run."""
    while _START_NO_OTHERS.isdisjoint(job["command"][:2]):
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        if os.fork():
            theirs.close()
            # Out of the way of the numbers that the job asks for.
            _use(socket.socket(fileno=os.dup2(ours.fileno(), 999, inheritable=False)))
            ours.close()
            break
        for number in (ours.detach(), *files):
            os.close(number)
        job, files = _serve(theirs)
    return job, files


def _become(job, files):
    import fcntl

    if job["is_new_session"]:
        os.setsid()
    _libc.setns(files[0], _CLONE_NEWNET)
    lifted = [fcntl.fcntl(number, fcntl.F_DUPFD, 1000) for number in files[1:]]
    for number in files:
        os.close(number)
    for number, target in zip(lifted, job["files"], strict=True):
        os.dup2(number, target)
        os.close(number)
    sys.stdin, sys.stdout = (open(n, "rw"[n], closefd=False) for n in (0, 1))  # noqa: SIM115
    sys.stderr = open(2, "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    os.chdir(job["folder"])
    os.environ.clear()
    os.environ.update(job["environment"])
    warnings.simplefilter("default" if "PYTHONWARNINGS" in os.environ else "ignore")
    sys.path[:0] = [] if job["is_safe_path"] else [job["folder"]]
    sys.argv = job["command"]
    if "KEEPS_TO_FILE_RIGHTS" in os.environ:
        _keep_to_file_rights()


def _keep_to_file_rights():
    """Even root is then refused a file that is closed to it."""
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITIES_3, 0), (ctypes.c_uint32 * 6)()
    _libc.capget(header, sets)
    sets[0] &= ~_OVERRIDE_RIGHTS  # The effective ones.
    assert _libc.capset(header, sets) == 0


def _run(module):
    status = 0
    try:
        sys.modules.pop(module, None) if module not in ("crawler", "scrapy") else None
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as end:
        status = end.code or 0
    if not isinstance(status, int):
        raise SystemExit(status)
    # As Python ends, but without taking every module apart.
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    _import_everything()
    _use_huge_pages()
    _become(*_fork_own_parent(*_serve(socket.socket(fileno=int(sys.argv[1])))))
    _run(sys.argv[0])
