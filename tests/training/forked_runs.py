"""Runs of a script that share one import of a slow library.

The arguments are the library, the number of ranks, and each run's command line as JSON. Each rank
is a fresh fork, with the variables that a launcher would set. A form feed follows each run.
"""

import atexit
import importlib
import json
import os
import runpy
import sys

from tests.nginx import free_port

if __name__ == "__main__":
    library, ranks, *commands = sys.argv[1:]
    importlib.import_module(library)
    for command in map(json.loads, commands):
        children, port = [], str(free_port())
        for rank in range(int(ranks)):
            children.append(os.fork())
            if not children[-1]:
                if ranks != "1":
                    os.environ.update(LOCAL_RANK=str(rank), WORLD_SIZE=ranks, MASTER_PORT=port)
                sys.argv = command
                runpy.run_path(command[0], run_name="__main__")
                atexit._run_exitfuncs()
                sys.stdout.flush()
                os._exit(0)
        if any([os.waitpid(child, 0)[1] for child in children]):  # noqa: C419
            sys.exit(f"{command} failed.")
        print("\f", flush=True)
