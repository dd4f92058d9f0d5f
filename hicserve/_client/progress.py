"""A progress bar on standard error."""

import contextlib
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(label: str, done: int, total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    """Gives a function that advances the bar."""
    if not shown:
        yield lambda count: None
        return
    from rich import console, progress

    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    with progress.Progress(
        *columns, console=console.Console(stderr=True), redirect_stdout=False
    ) as bar:
        task = bar.add_task(label, total=total, completed=done)
        yield lambda count: bar.advance(task, count)
