"""From stored pixels to the values of a window."""
