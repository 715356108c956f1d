"""`fsm-guide compile`: from a constraint to an index file."""

from typing import Annotated

import typer
from rich.filesize import decimal

import fsm_guide as fg
from fsm_guide.cli import options
from fsm_guide.cli.reporting import reporting
from fsm_guide.index.store import open_store
from fsm_guide.limits import work_time


def compile_command(
    tokenizer: Annotated[
        str,
        typer.Option(
            "--tokenizer",
            "-t",
            metavar="NAME",
            help="A Hugging Face model's name, its folder, or a tokenizer or GGUF file.",
        ),
    ],
    schema: options.Schema = None,
    regex: options.Regex = None,
    regex_file: options.RegexFile = None,
    grammar: options.Grammar = None,
    choices: options.Choices = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Where to write the index."),
    ] = None,
    eos: Annotated[
        list[int] | None,
        typer.Option(metavar="ID", help="An EOS id, in place of the model's. May be repeated."),
    ] = None,
    whitespace: options.Whitespace = None,
    key_order: options.KeyOrder = None,
    no_extra_keys: options.NoExtraKeys = False,
    cache: options.Cache = None,
    no_cache: options.NoCache = False,
    limit: options.LimitSettings = None,
) -> None:
    """Compile a constraint for a tokenizer, into the cache and, with --output, a file."""
    sources = options.Sources(schema, regex, regex_file, grammar, choices)
    sources.require_one()
    style = options.schema_options(schema, whitespace, key_order, no_extra_keys)
    location = options.cache_location(cache, no_cache)
    if output is not None:
        options.check_output("--output", output, inputs=(*sources.paths, tokenizer))
    with reporting():
        limits = options.parse_limits(limit)
        constraint = sources.read(style, limits)
        vocabulary = fg.Vocabulary.from_pretrained(tokenizer, eos_token_ids=eos or None)
        started = work_time()
        index = fg.compile(constraint, vocabulary, cache=location, limits=limits)
        seconds = work_time() - started
        if output is not None:
            index.save(output)
        outcome = "off" if open_store(location) is None else "hit" if index.from_cache else "miss"
        print(f"states  {index.n_states:,}")
        print(f"size    {decimal(index.nbytes)}")
        print(f"time    {seconds * 1000:,.1f} ms")
        print(f"cache   {outcome}")
