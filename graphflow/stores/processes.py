"""Tells when another process on this machine has died, so that its sessions need not wait for their leases to end.

When in doubt the answer is no. Process ids compare only within one boot and, on Linux, one namespace.
"""

import os
import socket
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


def this_process() -> str:
    return f"{os.getpid()}@{_place(os.getpid())}"


def has_died(process: str) -> bool:
    pid, _, place = process.partition("@")
    if not pid.isdecimal() or not place or place != _place(os.getpid()):
        return False
    try:
        os.kill(int(pid), 0)  # Signal 0 only asks whether the process exists.
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    with suppress(OSError):  # It also exists while it waits for its parent to notice its death.
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"Z")
    return False


@cache
def _place(pid: int) -> str:
    """Where this process's id means something, or "" if that is not known."""
    with suppress(OSError):
        if sys.platform == "linux" and os.readlink("/proc/self") == str(pid):
            return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
    return socket.gethostname() if sys.platform == "darwin" else ""
