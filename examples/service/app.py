"""A service that scores payments, takes their labels later, and serves metrics to Prometheus.

POST /score   {"id": "p1", "country": "DE", "amount": 120.0}  ->  {"score": 0.31}
POST /label   {"id": "p1", "fraud": false}
GET  /metrics
"""

import argparse
import json
import math
import signal
import sys
from http.server import ThreadingHTTPServer
from pathlib import Path

from prometheus_client import CollectorRegistry, MetricsHandler

import streammetrics as sm
from streammetrics.integrations.prometheus import Collector


def model(amount):
    """A stand-in for yours."""
    return 1 - math.exp(-max(amount, 0) / 300)


def empty_join():
    # A row counts at prediction time, so the window must reach back past the labels' delay.
    window = sm.Window(sm.Grouped(sm.BinaryMetrics(), max_groups=300), size="7d", step="1h")
    return sm.LabelJoin(window, max_wait="3d")


class Handler(MetricsHandler):
    def do_POST(self):
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, answer = 200, self.answer(request, self.server.join)
        except (ValueError, KeyError, TypeError) as error:
            status, answer = 400, {"error": str(error)}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def answer(self, request, join):
        if self.path == "/label":
            join.add_labels(request["id"], request["fraud"])
            return {}
        score = model(request["amount"])
        join.add_predictions(request["id"], score, groups={"country": request["country"]})
        return {"score": score}

    def log_message(self, *arguments):
        pass


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--state", type=Path, default=Path("fraud.state"))
    options = parser.parse_args()
    sm.warm_up()
    join = sm.load(options.state) if options.state.exists() else empty_join()
    registry = CollectorRegistry()
    registry.register(Collector(join, prefix="fraud"))
    server = ThreadingHTTPServer(("127.0.0.1", options.port), Handler.factory(registry))
    server.join = join
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    try:
        server.serve_forever()
    finally:
        join.save(options.state)


if __name__ == "__main__":
    main()
