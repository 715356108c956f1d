"""`fsm-guide cache`: show, verify, prune and clear the cache."""

import os
from typing import Annotated

import typer
from rich.filesize import decimal

from fsm_guide.cli import options
from fsm_guide.cli.reporting import FAILED, fail
from fsm_guide.storage import cached
from fsm_guide.storage.store import Store, open_store, parse_size

cache_app = typer.Typer(help="Show, verify, prune or clear the cache of indexes.")


def _store(context: typer.Context, cache: str | None) -> Store:
    """Return the store that --cache names, before or after the subcommand."""
    if cache is None and context.parent is not None:
        cache = context.parent.params.get("cache")
    store = open_store(options.cache_location(cache, no_cache=False))
    if store is None:
        fail("there is no cache: FSM_GUIDE_CACHE turns it off, or there is no home folder.")
    if os.path.lexists(store.folder) and not os.path.isdir(store.folder):
        fail(f"{store.folder} is not a folder.")
    return store


@cache_app.callback(invoke_without_command=True)
def _default(context: typer.Context, cache: options.Cache = None) -> None:
    if context.invoked_subcommand is None:
        show(context, cache)


@cache_app.command()
def show(context: typer.Context, cache: options.Cache = None) -> None:
    """Print where the cache is, and what it holds. This is the default."""
    store = _store(context, cache)
    n_indexes, n_stale = cached.count(store)
    print(f"folder   {store.folder}")
    print(f"indexes  {n_indexes:,} ({n_stale:,} of other releases)")
    print(f"size     {decimal(store.nbytes)} of {decimal(store.max_bytes)}")


@cache_app.command()
def verify(context: typer.Context, cache: options.Cache = None) -> None:
    """Check every entry, and remove the damaged ones. The exit status is 1 if there were any."""
    store = _store(context, cache)
    n_checked, n_damaged = cached.remove_damaged(store)
    print(f"checked  {n_checked:,}")
    print(f"damaged  {n_damaged:,}")
    if n_damaged or store.has_failed:
        raise typer.Exit(FAILED)


@cache_app.command()
def prune(
    context: typer.Context,
    max_size: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Such as 200MB; by default, the cache's cap."),
    ] = None,
    cache: options.Cache = None,
) -> None:
    """Remove the indexes of other releases, and then the oldest until the rest fit."""
    store = _store(context, cache)
    most = store.max_bytes if max_size is None else parse_size(max_size, "--max-size")
    print(f"removed  {cached.prune(store, most):,}")
    print(f"size     {decimal(store.nbytes)}")
    if store.has_failed:
        raise typer.Exit(FAILED)


@cache_app.command()
def clear(context: typer.Context, cache: options.Cache = None) -> None:
    """Delete the cache's own files, and nothing else in its folder."""
    store = _store(context, cache)
    size = store.nbytes
    store.clear()
    print(f"freed  {decimal(size)}")
