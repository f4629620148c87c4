"""Eight clients that POST on kept connections until a file `end` exists. Each result is a line."""

import os
import threading

import urllib3

pool = urllib3.HTTPConnectionPool("127.0.0.1", 8080, maxsize=8, retries=False)


def post():
    try:
        return pool.request("POST", "/work?ms=50", body=b"order").data
    except urllib3.exceptions.HTTPError:
        return b"failed"


def keep_posting():
    while not os.path.exists("end"):
        os.write(1, post() + b"\n")


for _ in range(8):
    threading.Thread(target=keep_posting).start()
