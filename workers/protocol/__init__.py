"""Jobs and their answers: the only part of the workers that the front end imports."""
