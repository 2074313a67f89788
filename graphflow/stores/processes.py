"""Tells when another process on this machine has died, so that its sessions need not wait for their leases to end.

When in doubt the answer is no. Process ids compare only within one boot and, on Linux, one namespace.
"""

import os
import socket
import sys
from pathlib import Path


def this_process() -> str:
    """A name for `has_died`, or "" where that cannot tell."""
    try:
        if sys.platform == "linux":
            place = Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
        elif sys.platform == "darwin":
            place = socket.gethostname()
        else:
            return ""
    except OSError:
        return ""
    return f"{os.getpid()}@{place}"


def has_died(process: str, asker: str) -> bool:
    pid, _, place = process.partition("@")
    if not pid.isdecimal() or not place or place != asker.partition("@")[2]:
        return False
    try:
        os.kill(int(pid), 0)  # Signal 0 only asks whether the process exists.
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
