"""Matrices that no file holds: coarsened, merged and balanced ones."""
