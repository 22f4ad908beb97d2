import random
import socket
from contextlib import suppress


def free_port():
    """Below those that the kernel hands out, so that it stays free until its server starts, or restarts."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", random.randrange(20000, 30000))) as bound:
            return bound.getsockname()[1]
