"""A Celery application. Run as a script, it is the client, and prints the results as JSON."""
import json
import os

from celery import Celery

app = Celery('celery_app', broker=f'amqp://127.0.0.1:{os.environ["AMQP_PORT"]}//', backend='rpc://')
app.conf.task_acks_late = True


@app.task(name='add')
def add(a, b):
    return a + b


@app.task(name='flaky', bind=True)
def flaky(self):
    if self.request.retries == 0:
        raise self.retry(countdown=0.1)
    return self.request.retries


if __name__ == '__main__':
    # More tasks with a countdown than the worker's prefetch count.
    for _ in range(6):
        add.apply_async((0, 0), countdown=3600)
    print(json.dumps({
        'sum': add.delay(2, 3).get(timeout=30),
        'retries': flaky.delay().get(timeout=30),
        'workers': len(app.control.ping(timeout=30, limit=1)),
    }))
