"""A WSGI application whose requests take 3 s."""

import os
import time
from collections.abc import Callable

os.write(1, b"> ready\n")


def app(_environ: dict[str, object], respond: Callable[..., object]) -> list[bytes]:
    os.write(1, b"> started\n")
    time.sleep(3)
    respond("200 OK", [("Content-Length", "4")])
    return [b"done"]
