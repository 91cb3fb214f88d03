"""A progress bar for long jobs, drawn only on a terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterator


def on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@contextlib.contextmanager
def progress_bar(total: int | None) -> Iterator[Callable[[int], None]]:
    """Give a function to call after each item with the number of failures so far."""
    if not on_terminal():
        yield lambda failed: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("0 failed", total=total)
        yield lambda failed: bar.update(task, advance=1, description=f"{failed} failed")
