"""A worker's outer process. When the host or the fork server dies, however it dies, this one cleans up."""

from __future__ import annotations

import os
import select
import socket

from . import kernel, processes
from .channel import Channel
from .server import Server

_LIFELINE = 0


def main(control: str, scratch: str) -> None:
    host = os.getppid()
    kernel.adopt_orphans()
    ours, theirs = socket.socketpair()
    server = os.fork()
    try:
        if server == 0:
            ours.close()
            os.dup2(os.open(os.devnull, os.O_RDONLY), _LIFELINE)
            # The host's number for it may be too high for select. A copy gets the lowest one free.
            connection = socket.socket(fileno=os.dup(int(control)))
            os.close(int(control))
            # It closes before the folders go, so the host can tell why they went.
            with connection:
                Server(Channel(connection), theirs).run()
        else:
            theirs.close()
            os.close(int(control))
            # A fork of the host may hold the lifeline open, so the parent's id is watched as well.
            while not select.select([_LIFELINE, ours], [], [], 0.2)[0] and os.getppid() == host:
                pass
            ours.close()
    finally:
        processes.end_descendants()
        processes.remove_tree(scratch)
    os._exit(0)
