"""Requests that cannot be read."""

import pytest

from tests.servers import request


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"{",
        b"\xff",
        {},
        {"samples": ["a"]},
        {"samples": [], "regions": []},
        {"items": [3]},
    ],
)
def test_malformed_bodies_are_refused(client, body):
    assert request(client, "/v1/batch", body).json["code"] == "invalid_request"


def test_a_repeated_parameter_is_not_silently_dropped(client):
    assert "twice" in request(client, "/v1/matrix", sample=["a", "b"], region="chrM").json["detail"]


def test_unknown_routes_are_problems_too(client):
    assert request(client, "/v2").json["code"] == "unknown_route"
