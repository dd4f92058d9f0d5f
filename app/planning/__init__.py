"""A checked request becomes a plan, before any pixel is read."""
