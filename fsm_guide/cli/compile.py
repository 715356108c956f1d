"""`fsm-guide compile`: from one constraint to an index file, or from many to a bundle."""

import contextlib
import os
import time
from collections.abc import Mapping
from typing import Annotated, Any

import typer
from rich.filesize import decimal

import fsm_guide as fg
from fsm_guide.cli import options
from fsm_guide.cli.files.inputs import Entry
from fsm_guide.cli.reporting import FAILED, fail, say, with_flags
from fsm_guide.storage.bundle_file import Refusal
from fsm_guide.storage.store import CacheLocation, open_store
from fsm_guide.workers.many import Job


@options.with_constraint_options
def compile_command(
    given: options.ConstraintOptions,
    tokenizer: Annotated[
        str,
        typer.Option(
            "--tokenizer",
            "-t",
            metavar="NAME",
            help="A Hugging Face model's name, its folder, or a tokenizer or GGUF file.",
        ),
    ],
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[SCHEMA]...", help=options.INPUTS)
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Where to write the index. Many inputs, or a name in .bundle, make a bundle.",
        ),
    ] = None,
    check: Annotated[
        bool,
        typer.Option(
            "--check", help="Write nothing, but fail if the bundle is stale or incomplete."
        ),
    ] = False,
    partial: Annotated[
        bool,
        typer.Option("--partial", help="Replace the old bundle even if some input is refused."),
    ] = False,
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Processes for a bundle; by default, one a core."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Compile on this Dask cluster.")
    ] = None,
    eos: Annotated[
        list[int] | None,
        typer.Option(metavar="ID", help="An EOS id, in place of the model's. May be repeated."),
    ] = None,
    keep_leading_space: Annotated[
        bool,
        typer.Option(
            "--keep-leading-space",
            help="Count a space that opens the output as text, as SGLang and vLLM do.",
        ),
    ] = False,
    cache: options.Cache = None,
    no_cache: options.NoCache = False,
) -> None:
    """Compile constraints for a tokenizer, into the cache and, with --output, a file.

    The exit status is 1 if any constraint is refused. An existing file is then left as it was.
    """
    schema = paths[0] if paths else None
    given.require_one(schema)
    location = options.cache_location(cache, no_cache)
    if check and output is None:
        raise typer.BadParameter("--check needs --output, the bundle to check.")
    if partial and (check or output is None):
        raise typer.BadParameter("--partial needs --output, and does not go with --check.")
    if workers is not None and scheduler is not None:
        raise typer.BadParameter("give --workers or --scheduler, not both.")
    inputs = given.gather(*paths or ())
    entries = inputs.by_name()
    is_bundle = inputs.has_collection or len(entries) > 1
    is_bundle |= check or partial or workers is not None or scheduler is not None
    is_bundle |= (output or "").endswith(".bundle")
    if is_bundle and not paths:
        raise typer.BadParameter("a bundle is made of files, which give the indexes names.")
    if output is not None:
        options.check_output("--output", output, (*inputs.paths, tokenizer))
    constraint = None if is_bundle else given.read(schema, inputs)
    vocabulary = fg.Vocabulary.from_pretrained(
        tokenizer,
        eos_token_ids=eos or None,
        strips_leading_space=False if keep_leading_space else None,
    )
    if constraint is not None:
        _compile_one(constraint, vocabulary, output, location, given.limits)
        return
    job = Job({name: _made(entry) for name, entry in entries.items()}, vocabulary, given.limits)
    if check and output is not None:
        _check(job, output, vocabulary)
    else:
        with _cluster(scheduler) as executor:
            _compile_many(job, output, executor, workers, location, partial)


def _made(entry: Entry) -> fg.Constraint | Refusal:
    try:
        return entry.make()
    except fg.ConstraintError as error:
        return Refusal(str(error), is_final=True)


def _compile_one(
    constraint: fg.Constraint,
    vocabulary: fg.Vocabulary,
    output: str | None,
    cache: CacheLocation,
    limits: fg.Limits,
) -> None:
    started = time.thread_time()
    index = fg.compile(constraint, vocabulary, cache=cache, limits=limits)
    seconds = time.thread_time() - started
    if output is not None:
        index.save(output)
    outcome = "off" if open_store(cache) is None else "hit" if index.from_cache else "miss"
    print(f"states  {index.n_states:,}")
    if index.n_lazy_states:
        print(f"lazy    {index.n_lazy_states:,}; a higher --limit max_seconds computes their masks")
    print(f"size    {decimal(index.nbytes)}")
    print(f"time    {seconds * 1000:,.1f} ms")
    print(f"cache   {outcome}")


def _compile_many(
    job: Job,
    output: str | None,
    executor: Any,
    workers: int | None,
    cache: CacheLocation,
    partial: bool,
) -> None:
    started = time.monotonic()
    bundle = job.run(output, executor, workers, cache, progress=True, partial=partial)
    job.give_warnings()
    _list_refused(bundle.refused)
    origins = [f"{job.origins[word]:,} {word}" for word in ("compiled", "cached", "unchanged")]
    print(f"indexes  {len(bundle):,} ({', '.join(origins)})")
    print(f"refused  {len(bundle.refused):,}")
    print(f"size     {decimal(bundle.nbytes)}")
    print(f"time     {time.monotonic() - started:,.1f} s")
    if job.kept_old:
        fail(f"{output} is left as it was. Fix what was refused, or add --partial to replace it.")
    if bundle.refused:
        raise typer.Exit(FAILED)


def _check(job: Job, path: str, vocabulary: fg.Vocabulary) -> None:
    differences = job.differences(path) if os.path.exists(path) else ["it does not exist"]
    for difference in differences:
        print(difference)
    if differences:
        fail(f"{path} is out of date. Run the same command without --check.")
    print(f"{path} is up to date.")
    if refused := fg.Bundle(path, vocabulary).refused:
        _list_refused(refused)
        raise typer.Exit(FAILED)


def _list_refused(refused: Mapping[str, str]) -> None:
    for name, message in refused.items():
        say("refused", f"{name}: {with_flags(message)}", "bold red")


def _cluster(address: str | None) -> contextlib.AbstractContextManager[Any]:
    if address is None:
        return contextlib.nullcontext()
    try:
        from fsm_guide.workers.cluster import connect
    except ImportError:
        fail("--scheduler needs Dask: pip install 'fsm-guide[dask]'")
    return contextlib.closing(connect(address))
