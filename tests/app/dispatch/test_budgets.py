"""What all requests together may hold."""

import pytest

from hicserve import errors
from hicserve.app.dispatch.budgets import Budget


def test_bulk_claims_leave_room_for_small_ones():
    budget = Budget(1000, "things")
    budget.claim(700)
    with pytest.raises(errors.OverloadedError, match="1,000 things"):
        budget.claim(100)
    for _ in range(30):
        budget.claim(10)
    with pytest.raises(errors.OverloadedError):
        budget.claim(1)


def test_a_claim_over_the_ceiling_gets_in_alone():
    budget = Budget(1000, "things")
    for _ in range(2):
        budget.claim(5000)
        with pytest.raises(errors.OverloadedError):
            budget.claim(5000)
        budget.release(5000)
        assert budget.held == 0
