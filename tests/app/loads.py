"""Requests that keep a server busy."""

import json

from tests.servers import authorization, connect

# Some seconds of work in many short jobs, with a small result.
BULK = {
    "samples": ["a"],
    "regions": ["chr1"] * 16_000,
    "transform": [{"step": "smooth"}, {"step": "pool", "size": 1}],
}
# One job that takes far longer than any test waits.
ENDLESS = [
    {"step": "resize", "height": 3000, "width": 3000},
    *[{"step": "smooth", "sigma": 32}] * 30,
]
# One job of many seconds, with too few multiplications for a 3 s timeout to refuse it at once.
SLOW = [
    {"step": "resize", "height": 5000, "width": 5000},
    {"step": "smooth", "sigma": 24},
    *[{"step": "log", "pseudocount": 1}] * 30,
]


def post_and_leave_unread(server, body):
    connection = connect(server)
    connection.request("POST", "/v1/batch", json.dumps(body), authorization(server))
    return connection
