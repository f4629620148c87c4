"""An ASGI application that echoes on WebSockets. As a script, it is four clients of that."""

import asyncio
from collections.abc import Awaitable, Callable

import websockets

Message = dict[str, str]


async def app(
    _scope: object, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Awaitable[None]]
) -> None:
    await receive()
    await send({"type": "websocket.accept"})
    while (message := await receive())["type"] == "websocket.receive":
        await send({"type": "websocket.send", "text": message["text"]})


async def client() -> None:
    while True:
        try:
            async with websockets.connect("ws://127.0.0.1:8000", open_timeout=None, proxy=None) as socket:
                print("> connected", flush=True)
                while True:
                    await socket.send("hello")
                    await socket.recv()
                    await asyncio.sleep(0.1)
        except websockets.ConnectionClosed as closed:
            print("> closed", closed.rcvd and closed.rcvd.code, flush=True)
        except (OSError, websockets.InvalidMessage):
            print("> refused", flush=True)
            await asyncio.sleep(0.5)


async def clients() -> None:
    await asyncio.gather(*(client() for _ in range(4)))


if __name__ == "__main__":
    asyncio.run(clients())
