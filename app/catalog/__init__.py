"""Finding the files, naming their samples, and knowing what each holds."""
