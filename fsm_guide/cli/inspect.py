"""`fsm-guide inspect`: an index's size and shape, and its verdict on a text."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer
from rich.cells import cell_len
from rich.filesize import decimal

import fsm_guide as fg
from fsm_guide._util.printing import printable
from fsm_guide.bundle import open_file
from fsm_guide.cli import files, options
from fsm_guide.cli.inspection.drawing import graph_of, shape_of
from fsm_guide.cli.inspection.verdict import TextChecker
from fsm_guide.cli.reporting import FAILED, fail, with_flags
from fsm_guide.index import contents_of
from fsm_guide.migration import readings
from fsm_guide.storage import index_file
from fsm_guide.storage.bundle_file import BundleFile
from fsm_guide.storage.kinds import from_source

_MOST_PRINTED_NODES = 60
_MOST_DOT_NODES = 1000
_EXCERPT = 50  # Characters before a fault. Half as many are shown after it.
_LEGEND = "(0) is the start. At ((n)), the text may end or a call may return."


@options.with_constraint_options
def inspect_command(
    given: options.ConstraintOptions,
    source: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help="An index, a bundle, or any input of `compile`."),
    ] = None,
    name: options.Name = None,
    tokenizer: Annotated[
        str | None,
        typer.Option("--tokenizer", "-t", metavar="NAME", help="As for `compile`. Optional."),
    ] = None,
    eos: Annotated[
        list[int] | None, typer.Option(metavar="ID", help="An EOS id, as for `compile`.")
    ] = None,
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
    magic = index_file.magic_of(source) if source and source != "-" else None
    index_path = source if magic in (index_file.MAGIC, index_file.BUNDLE_MAGIC) else None
    if magic == index_file.MAGIC and name is not None:
        raise typer.BadParameter("--name applies only to a bundle, and this is one index.")
    if magic == index_file.BUNDLE_MAGIC and name is None and (text, text_file, dot) != (None,) * 3:
        raise typer.BadParameter("say which of the bundle's indexes is meant, with --name.")
    if text is not None and text_file is not None:
        raise typer.BadParameter("give --text or --text-file, not both.")
    if text_file == "-" and "-" in (source, given.regex_file, given.grammar):
        raise typer.BadParameter("standard input can hold the constraint or the text, not both.")
    if eos and tokenizer is None:
        raise typer.BadParameter("--eos needs a --tokenizer.")
    inputs, limits = given.gather(None if index_path else source), given.limits
    if dot is not None:
        options.check_output("--dot", dot, (source, *inputs.paths, text_file, tokenizer))
    if text_file is not None:
        text = files.read_text(text_file, limits).removesuffix("\n")
    vocabulary = None
    if tokenizer is not None:
        vocabulary = fg.Vocabulary.from_pretrained(tokenizer, eos_token_ids=eos or None)
    index = stored = None
    if index_path is not None:
        if magic == index_file.MAGIC:
            stored = Path(index_path).read_bytes()
            index = None if vocabulary is None else fg.Index.load(index_path, vocabulary)
        else:
            bundle = None if vocabulary is None else fg.Bundle(index_path, vocabulary)
            if name is None:
                return _list(open_file(index_path))
            index = None if bundle is None else bundle[name]
            stored = _member(open_file(index_path), name)
        constraint = _constraint_in(stored, index_path, vocabulary, limits)
    else:
        constraint = given.read(source, inputs, name)
        if vocabulary is not None and text is None:
            index = fg.compile(constraint, vocabulary, cache=None, limits=limits)
            stored = index_file.encode(contents_of(index))
    if index is None or text is not None:
        checker = TextChecker(constraint, vocabulary, limits)
        index = checker.index
    if dot is not None:
        if (graph := graph_of(index, _MOST_DOT_NODES)) is None:
            fail(f"The automaton is too large to draw: it has over {_MOST_DOT_NODES:,} nodes.")
        Path(dot).write_text(graph.as_dot(), encoding="utf-8")
    if text is None:
        _describe(index, stored)
    elif not _judge(checker, text):
        raise typer.Exit(FAILED)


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


def _constraint_in(
    stored: bytes, name: str, vocabulary: fg.Vocabulary | None, limits: fg.Limits
) -> fg.Constraint:
    source = index_file.source_in(stored, None, name)
    if index_file.is_older(stored):
        *better, last = readings(source)
        for constraint in better:
            with contextlib.suppress(fg.ConstraintError):
                return TextChecker(constraint, vocabulary, limits).index.constraint
        return last
    return from_source(source, name)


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


def _judge(checker: TextChecker, text: str) -> bool:
    """Print the verdict on `text`, and tell whether it is accepted."""
    rejection = checker.rejection(text)
    reason = checker.reason(text, is_rejected=rejection is not None)
    if rejection is None:
        print("accepted" if reason is None else "rejected")
    else:
        at = rejection.at
        line, line_start = text.count("\n", 0, at) + 1, text.rfind("\n", 0, at) + 1
        place = f", in #{rejection.pointer}" if rejection.pointer else ""
        print(f"rejected at line {line}, column {at - line_start + 1}{place}")
        # Escaped beforehand, so that the caret can count its columns.
        before = printable(text[max(line_start, at - _EXCERPT) : at]).replace("\t", " ")
        after = text[at : at + _EXCERPT // 2].partition("\n")[0]
        print(f"  {before}{after}\n  {' ' * cell_len(before)}^")
        *others, last = rejection.expected
        _row("found", repr(text[at]) if at < len(text) else "the end")
        _row("expected", " or ".join(filter(None, (", ".join(others), last))))
    if reason is not None:
        _row("why", with_flags(reason))
    return rejection is None and reason is None
