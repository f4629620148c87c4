"""A WSGI application whose requests take 3 s, or as long as `?ms=` says.

It cannot be loaded while a file `broken` exists.
"""

import os
import time
from collections.abc import Callable

if os.path.exists("broken"):
    raise ImportError("this release is broken")

os.write(1, b"> ready %d\n" % os.getpid())


def app(environ: dict[str, str], respond: Callable[..., object]) -> list[bytes]:
    os.write(1, b"> started\n")
    time.sleep(int(environ["QUERY_STRING"].removeprefix("ms=") or 3000) / 1000)
    respond("200 OK", [("Content-Length", "4")])
    return [b"done"]
