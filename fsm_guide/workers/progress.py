"""A progress bar, for work that comes in bulk."""

import contextlib
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(label: str, total: int, is_wanted: bool) -> Iterator[Callable[[int], None]]:
    """Give a function that adds to the count. A bar shows only on a terminal or in a notebook."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True) if is_wanted else None
    if console is None or not (console.is_terminal or console.is_jupyter):
        yield lambda n: None
        return
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda n: bar.advance(task, n)
