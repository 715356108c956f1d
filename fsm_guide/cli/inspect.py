"""`fsm-guide inspect` and `sample`: an index's shape, and which texts it takes."""

import contextlib
import dataclasses
import json
import warnings
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

import fsm_guide as fg
from fsm_guide._util.printing import printable
from fsm_guide.bundle import open_file
from fsm_guide.cli import files, options
from fsm_guide.cli.files.inputs import Inputs
from fsm_guide.cli.inspection.drawing import graph_of, shape_of
from fsm_guide.cli.reporting import FAILED, fail, with_flags
from fsm_guide.index import contents_of
from fsm_guide.migration import readings
from fsm_guide.storage import index_file
from fsm_guide.storage.bundle_file import BundleFile
from fsm_guide.storage.kinds import from_source
from fsm_guide.vocabulary.vocabulary import byte_vocabulary

_MOST_PRINTED_NODES = 60
_MOST_DOT_NODES = 1000
_LEGEND = "(0) is the start. At ((n)), the text may end or a call may return."
_Source = Annotated[
    str | None,
    typer.Argument(metavar="[FILE]", help="An index, a bundle, or any input of `compile`."),
]
_Tokenizer = Annotated[
    str | None,
    typer.Option("--tokenizer", "-t", metavar="NAME", help="As for `compile`. Optional."),
]
_Eos = Annotated[list[int] | None, typer.Option(metavar="ID", help="An EOS id, as for `compile`.")]


@options.with_constraint_options
def inspect_command(
    given: options.ConstraintOptions,
    source: _Source = None,
    name: options.Name = None,
    tokenizer: _Tokenizer = None,
    eos: _Eos = None,
    text: Annotated[
        str | None,
        typer.Option("--text", metavar="TEXT", help="Say where and why this is rejected."),
    ] = None,
    text_file: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The same for a file, less its last line end."),
    ] = None,
    dot: Annotated[
        str | None, typer.Option("--dot", metavar="FILE", help="Write a drawing for Graphviz.")
    ] = None,
) -> None:
    """Show an index's size and shape, draw it if it is small, or try a text on it.

    The exit status is 1 if the text is rejected.
    """
    given.require_one(source)
    if text is not None and text_file is not None:
        raise typer.BadParameter("give --text or --text-file, not both.")
    if text_file == "-" and "-" in (source, given.regex_file, given.grammar):
        raise typer.BadParameter("standard input can hold the constraint or the text, not both.")
    inputs = given.gather(None if _magic_of(source) else source)
    if dot is not None:
        options.check_output("--dot", dot, (source, *inputs.paths, text_file, tokenizer))
    if text_file is not None:
        text = files.read_text(text_file, given.limits).removesuffix("\n")
    vocabulary = _vocabulary_of(tokenizer, eos)
    if _magic_of(source) == index_file.BUNDLE_MAGIC and (name, text, dot) == (None,) * 3:
        if vocabulary is not None:
            fg.Bundle(str(source), vocabulary)  # It must be for this one.
        return _list(open_file(str(source)))
    index, stored = _open_index(given, source, inputs, name, vocabulary)
    if dot is not None:
        if (graph := graph_of(index, _MOST_DOT_NODES)) is None:
            fail(f"The automaton is too large to draw: it has over {_MOST_DOT_NODES:,} nodes.")
        Path(dot).write_text(graph.as_dot(), encoding="utf-8")
    if text is None:
        return _describe(index, stored)
    found = index.explain(text)
    print(dataclasses.replace(found, reason=found.reason and with_flags(found.reason)))
    if not found.is_accepted:
        raise typer.Exit(FAILED)


@options.with_constraint_options
def sample_command(
    given: options.ConstraintOptions,
    source: _Source = None,
    name: options.Name = None,
    tokenizer: _Tokenizer = None,
    eos: _Eos = None,
    count: Annotated[
        int, typer.Option("--count", "-n", min=1, metavar="N", help="How many texts.")
    ] = 10,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Another gives other texts.")] = 0,
    as_json: Annotated[
        bool, typer.Option("--json", help="Write each text as a JSON string, on one line.")
    ] = False,
) -> None:
    """Print some short texts that a constraint allows."""
    given.require_one(source)
    inputs = given.gather(None if _magic_of(source) else source)
    index, _ = _open_index(given, source, inputs, name, _vocabulary_of(tokenizer, eos))
    texts = list(dict.fromkeys(index.sample(count, seed)))
    if as_json:
        print("\n".join(map(json.dumps, texts)))
    else:
        gap = "\n\n" if any("\n" in text for text in texts) else "\n"
        print(printable(gap.join(texts)))


def _magic_of(source: str | None) -> bytes | None:
    """Return the kind of an index file or a bundle; of any other input, None."""
    magic = index_file.magic_of(source) if source and source != "-" else None
    return magic if magic in (index_file.MAGIC, index_file.BUNDLE_MAGIC) else None


def _vocabulary_of(tokenizer: str | None, eos: list[int] | None) -> fg.Vocabulary | None:
    if eos and tokenizer is None:
        raise typer.BadParameter("--eos needs a --tokenizer.")
    return (
        None
        if tokenizer is None
        else fg.Vocabulary.from_pretrained(tokenizer, eos_token_ids=eos or None)
    )


def _open_index(
    given: options.ConstraintOptions,
    source: str | None,
    inputs: Inputs,
    name: str | None,
    vocabulary: fg.Vocabulary | None,
) -> tuple[fg.Index, bytes | None]:
    """Return the index that is meant, and its file for real tokens if there is one.

    Without a vocabulary, the index is compiled with a token for each byte.
    """
    if (magic := _magic_of(source)) is None or source is None:
        index = _compiled(given.read(source, inputs, name), vocabulary, given.limits)
        return index, None if vocabulary is None else index_file.encode(contents_of(index))
    if magic == index_file.MAGIC:
        if name is not None:
            raise typer.BadParameter("--name applies only to a bundle, and this is one index.")
        stored = Path(source).read_bytes()
    elif name is None:
        raise typer.BadParameter("say which of the bundle's indexes is meant, with --name.")
    else:
        stored = _member(open_file(source), name)
    if vocabulary is not None:
        return fg.Index.load(source, vocabulary) if name is None else fg.Bundle(source, vocabulary)[
            name
        ], stored
    text = index_file.source_in(stored, None, source)
    *better, last = readings(text) if index_file.is_older(stored) else [from_source(text, source)]
    for constraint in better:
        with contextlib.suppress(fg.ConstraintError):
            return _compiled(constraint, None, given.limits), stored
    return _compiled(last, None, given.limits), stored


def _compiled(
    constraint: fg.Constraint, vocabulary: fg.Vocabulary | None, limits: fg.Limits
) -> fg.Index:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fg.FsmGuideWarning)  # The index lists what is narrowed.
        return fg.compile(constraint, vocabulary or byte_vocabulary(), cache=None, limits=limits)


def _member(bundle: BundleFile, name: str) -> bytes:
    """Return one of a bundle's indexes, as a file without its shared tables."""
    if name not in bundle.keys:
        fail(f"{bundle.label} has no index named {name!r}. Leave --name out for a list.")
    if refusal := bundle.refusals.get(bundle.keys[name]):
        fail(f"{name!r} was refused when the bundle was made: {refusal.message}")
    return bytes(bundle.member(bundle.keys[name]))


def _list(bundle: BundleFile) -> None:
    _row("vocabulary", f"{bundle.n_tokens:,} tokens, fingerprint {bundle.fingerprint:.16}")
    _row("size", decimal(len(bundle.data)))
    print(f"\n{'states':>9} {'size':>10}  name")
    for name, key in bundle.keys.items():
        if refusal := bundle.refusals.get(key):
            print(f"{'refused':>20}  {name}: {refusal.message}")
        else:
            header, (code, masks, *_) = index_file.split(_member(bundle, name), bundle.label)
            size = decimal(len(code) + len(masks))
            print(f"{header['n_states']:>9,} {size:>10}  {name}")


def _row(label: str, value: str) -> None:
    print(f"{label:<12}{value}")


def _describe(index: fg.Index, stored: bytes | None) -> None:
    """Print the shape of `index`, and the sizes of the index file for real tokens, if any."""
    _row("constraint", repr(index.constraint))
    if stored is None:
        _row("states", f"{index.n_states:,}")
        _row("size", "it depends on the tokens: give a --tokenizer")
    else:
        header, (code, masks, *shared, _) = index_file.split(stored, "the index")
        _row("vocabulary", f"{header['n_tokens']:,} tokens, fingerprint {header['vocabulary']:.16}")
        _row("states", f"{header['n_states']:,}")
        parts = f"automaton {decimal(len(code))}, masks {decimal(len(masks))}"
        _row("size", f"{decimal(len(code) + len(masks))}: {parts}")
        if shared:
            _row("shared", f"{decimal(sum(map(len, shared)))} more, once for each vocabulary")
    _row("shape", shape_of(index))
    for pointer in index.deferred:
        _row("deferred", f"#{pointer}")
    for reason in index.narrowed:
        _row("narrowed", reason)
    if (graph := graph_of(index, _MOST_PRINTED_NODES)) is None:
        _row("drawing", f"over {_MOST_PRINTED_NODES} nodes: try --dot FILE")
    else:
        print(f"\n{graph.as_text()}\n\n{_LEGEND}")
