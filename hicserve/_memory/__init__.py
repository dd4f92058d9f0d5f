"""Memory that is shared, lent or bounded."""
