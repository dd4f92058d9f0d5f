"""The pool of workers, and which job goes to which."""
