"""The loader, the dataset and the samplers."""
