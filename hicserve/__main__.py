"""``python -m hicserve``, and the ``hicserve`` command."""

import sys


def main() -> None:
    # Spawned workers import this module too, so it loads nothing until it is called.
    if sys.argv[1:] == ["_private"]:
        from hicserve.app.launched import serve_privately

        serve_privately()
    else:
        from hicserve._cli.commands import run

        run()


if __name__ == "__main__":
    main()
