"""`fsm-guide generate`: from a model, a prompt and a constraint to an output."""

import importlib.util
import math
import sys
from typing import Annotated, Any

import typer

import fsm_guide as fg
from fsm_guide.cli import options
from fsm_guide.cli.reporting import CUT_OFF, blamed_on, fail, warn
from fsm_guide.results.log import ResultLog
from fsm_guide.results.result import Result


@options.with_constraint_options
def generate_command(
    given: options.ConstraintOptions,
    model: Annotated[
        str,
        typer.Option("--model", "-m", metavar="NAME", help="A Hugging Face name or a folder."),
    ],
    prompt: Annotated[
        str, typer.Option("--prompt", "-p", metavar="TEXT", help="The user's message.")
    ],
    schema: options.Schema = None,
    name: options.Name = None,
    index_file: Annotated[
        str | None,
        typer.Option("--index", metavar="FILE", help="An index, or with --name a bundle."),
    ] = None,
    max_new_tokens: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Where an output is cut off; 512 by default."),
    ] = None,
    max_tokens: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="A budget: close the output validly within N tokens."
        ),
    ] = None,
    temperature: Annotated[
        float, typer.Option(min=0, metavar="T", help="0 always takes the likeliest token.")
    ] = 0.0,
    seed: Annotated[
        int | None, typer.Option(min=0, max=2**63, metavar="N", help="The seed for sampling.")
    ] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Do not put the prompt in the model's chat template.")
    ] = False,
    device: Annotated[
        str, typer.Option("--device", metavar="NAME", help="A torch device, such as cuda.")
    ] = "cpu",
    log: Annotated[
        str | None,
        typer.Option("--log", metavar="FILE", help="Add the result to a log, for `report`."),
    ] = None,
    cache: options.Cache = None,
    no_cache: options.NoCache = False,
) -> None:
    """Run a model under a constraint, and print the output if it is complete."""
    given.require_one(schema, {"--index": index_file})
    location = options.cache_location(cache, no_cache)
    if index_file is not None and (cache is not None or given.limit):
        raise typer.BadParameter("--cache and --limit apply to compiling, not to an --index.")
    if not math.isfinite(temperature):
        raise typer.BadParameter(f"--temperature must be a finite number, not {temperature}.")
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        fail("generate needs two more packages: pip install torch transformers")
    inputs = given.gather(schema)
    if log is not None:
        options.check_output("--log", log, (*inputs.paths, index_file))
    results_log = None if log is None else ResultLog(log)
    if index_file is None:
        constraint = given.read(schema, inputs, name)
        vocabulary = fg.Vocabulary.from_pretrained(model)
        index = fg.compile(constraint, vocabulary, cache=location, limits=given.limits)
    elif name is None:
        index = fg.Index.load(index_file, fg.Vocabulary.from_pretrained(model))
    else:
        index = fg.Bundle(index_file, fg.Vocabulary.from_pretrained(model))[name]
    with blamed_on(f"Cannot load the model {model!r}"):
        network, tokenizer = _load(model, device)
    with blamed_on("The model failed"):
        from fsm_guide.integrations.transformers import generate

        (result,) = generate(
            network,
            tokenizer,
            [prompt],
            index,
            max_new_tokens=max_new_tokens,
            max_tokens=max_tokens,
            temperature=temperature,
            seed=seed,
            chat=not raw,
            log=results_log,
        )
    _print_if_complete(result)


def _load(name: str, device: str) -> tuple[Any, Any]:
    import transformers

    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    trust = {"trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(name, **trust)
    if config.is_encoder_decoder:
        network = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, **trust)
    else:
        network = transformers.AutoModelForCausalLM.from_pretrained(name, **trust)
    if device == "cpu":
        network = network.float()  # Most processors only emulate half precision.
    return network.to(device), transformers.AutoTokenizer.from_pretrained(name, **trust)


def _print_if_complete(result: Result) -> None:
    if isinstance(result.error, fg.TruncatedError):
        message = result.error.message
        for name in ("max_new_tokens", "max_tokens"):
            message = message.replace(name, "--" + name.replace("_", "-"))
        fail(f"{message} So far:\n{result.error.partial_text}", CUT_OFF)
    if sys.stdout.isatty():
        print(result.text)
    else:  # A file or a pipe gets the exact bytes.
        sys.stdout.buffer.write(result.text.encode() + b"\n")
    sys.stdout.flush()
    for pointer, field in result.fields.items():
        if field.flagged:
            warn(
                f"the constraint overruled the model{f' at {pointer}' if pointer else ''}: it "
                f"kept {field.kept:.2f} of the probability, and the model wanted {field.wanted!r}."
            )
    if result.budget_shaped:
        places = ", ".join(pointer or "the top level" for pointer in result.budget_shaped)
        warn(f"the token budget shaped the output at {places}.")
