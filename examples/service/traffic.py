"""Send made-up payments and their outcomes to the service."""

import argparse
import json
import random
import uuid
from urllib.request import ProxyHandler, Request, build_opener

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--url", default="http://127.0.0.1:8000")
parser.add_argument("--payments", type=int, default=1500)
parser.add_argument("--degraded", action="store_true", help="fraud no longer follows the score")
options = parser.parse_args()
opener, rng = build_opener(ProxyHandler({})), random.Random(options.degraded)


def post(path, **fields):
    headers = {"Content-Type": "application/json"}
    with opener.open(Request(options.url + path, json.dumps(fields).encode(), headers)) as reply:
        return json.load(reply)


for _ in range(options.payments):
    payment, country = str(uuid.uuid4()), rng.choice(["DE", "FR", "NL"])
    score = post("/score", id=payment, country=country, amount=rng.expovariate(1 / 300))["score"]
    post("/label", id=payment, fraud=rng.random() < (0.5 if options.degraded else score))
print(f"Sent {options.payments:,} payments")
