"""What commit 57f6d64 released, and every later version keeps.

These tests use public names, the command line and HTTP only, so moving code never needs them
changed. If one fails, mend the product. `tests/fixtures/write.py` wrote their data.
"""
