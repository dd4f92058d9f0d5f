"""The first stage: admitting and parsing a request, and wording its reply."""
