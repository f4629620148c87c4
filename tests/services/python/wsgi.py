"""A WSGI application whose requests take 3 s. It cannot be loaded while a file `broken` exists."""

import os
import time
from collections.abc import Callable

if os.path.exists("broken"):
    raise ImportError("this release is broken")

os.write(1, b"> ready %d\n" % os.getpid())


def app(_environ: dict[str, object], respond: Callable[..., object]) -> list[bytes]:
    os.write(1, b"> started\n")
    time.sleep(3)
    respond("200 OK", [("Content-Length", "4")])
    return [b"done"]
