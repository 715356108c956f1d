"""What the command lines of the benchmark and of the checks have in common."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar

from rich.console import Console
from rich.markdown import Markdown

from benchmarks.cases import HarnessError
from fsm_guide.errors import FsmGuideError

_Number = TypeVar("_Number", int, float)


def positive(kind: type[_Number]) -> Callable[[str], _Number]:
    def positive_number(text: str) -> _Number:
        if not (value := kind(text)) > 0:
            raise ValueError(text)
        return value

    return positive_number


def add_corpus_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--maskbench",
        "--schemas",
        type=Path,
        metavar="FOLDER",
        help="a folder of MaskBench files or bare schemas (default: the harness's own set)",
    )
    add("--count", type=positive(int), metavar="N", help="the first N, by a hash of the name")


def add_engine_options(parser: argparse.ArgumentParser, time_limit: float) -> None:
    add = parser.add_argument
    add(
        "--vocabulary",
        default="tekken",
        metavar="NAME",
        help="tekken (the default), tekken:SIZE, or a Hugging Face name, folder or tokenizer.json",
    )
    add(
        "--key-order",
        choices=["required", "declared", "any"],
        default="required",
        help="for fsm_guide",
    )
    add(
        "--time-limit",
        type=positive(float),
        default=time_limit,
        metavar="SECONDS",
        help="for one compile, or one instance (default: %(default)s)",
    )


def show(markdown: str) -> None:
    """Print Markdown: laid out on a wide terminal, and as it is anywhere else."""
    console = Console()
    if console.is_terminal and console.width >= 140:
        console.print(Markdown(markdown))
    else:
        print(markdown)


def run_command(command: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(command())
    except (HarnessError, FsmGuideError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
