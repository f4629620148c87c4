"""A job for celery and rq. It takes 3 s, and then lasts while a file `hold` exists."""

import os
import time

import celery
import redis
import rq


def work():
    os.write(1, b"> started\n")
    time.sleep(3)
    while os.path.exists("hold"):
        time.sleep(0.05)
    os.write(1, b"> finished\n")


app = celery.Celery(broker="redis://127.0.0.1")
task = app.task(work)


def send_to_celery(queue):
    task.apply_async(queue=queue)


def send_to_rq(queue):
    rq.Queue(queue, connection=redis.Redis()).enqueue(work)
