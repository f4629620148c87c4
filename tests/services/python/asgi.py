"""An ASGI application whose requests take 3 s."""

import asyncio
import os


async def app(_scope, _receive, send):
    os.write(1, b"> started\n")
    await asyncio.sleep(3)
    headers = [(b"content-length", b"4")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": b"done"})
