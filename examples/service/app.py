"""A service that scores payments and learns of fraud later. Its workers share one monitor.

POST /score   {"id": "p1", "country": "DE", "amount": 120.0}  ->  {"score": 0.33}
POST /label   {"id": "p1", "fraud": false}

Run it with `gunicorn --workers 4 app:app`. docs/service.md has the other steps.
"""

import math
import os
import time

from flask import Flask, request

import streammetrics as sm

app = Flask(__name__)
# Gunicorn gives a worker 30 seconds to stop. Its last events may wait that long for a busy monitor.
monitor = sm.Client(os.environ.get("MONITOR_URL", "http://127.0.0.1:8470"), exit_timeout=25)


def model(amount):
    """A stand-in for yours."""
    return 1 - math.exp(-max(amount, 0) / 300)


@app.post("/score")
def score():
    payment = request.get_json()
    risk = model(payment["amount"])
    monitor.send(id=payment["id"], score=risk, country=payment["country"], time=time.time())
    return {"score": risk}


@app.post("/label")
def label():
    outcome = request.get_json()
    monitor.send(id=outcome["id"], fraud=outcome["fraud"], time=time.time())
    return {}
