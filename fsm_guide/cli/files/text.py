"""From a file's bytes to its text, whatever the encoding and the line ends."""

import contextlib
import json
import os
import re
import sys
import warnings

from fsm_guide.errors import ConstraintError, FsmGuideWarning
from fsm_guide.limits import Limits, Quota

FilePath = str | os.PathLike[str]  # "-" is standard input.


class Malformed(Exception):
    """A fault in a file's text, before the file's name is attached."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        self.problem = problem
        self.line = line

    def located(self, path: FilePath) -> ConstraintError:
        line = "" if self.line is None else f", line {self.line}"
        return ConstraintError(f"{name_of(path)}{line}: {self.problem}")


def read_text(path: FilePath, limits: Limits | None = None) -> str:
    """Return a file's text, from UTF-8, UTF-16 or UTF-32, with no BOM and with "\\n" line ends."""
    quota = Quota(limits)
    data = bytearray()
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            while len(data) <= quota.limits.max_input_bytes and (chunk := file.read(2**20)):
                data += chunk
    except OSError as error:
        raise ConstraintError(f"Cannot read {name_of(path)}: {error.strerror}.") from error
    if len(data) > quota.limits.max_input_bytes:
        raise quota.exceeded("max_input_bytes", name_of(path))
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        byte, line = error.object[error.start], error.object.count(b"\n", 0, error.start) + 1
        problem = f"the byte 0x{byte:02X} is not valid {error.encoding.upper()}"
        raise Malformed(f"{problem}. Save the file as UTF-8.", line).located(path) from None
    text = text.lstrip("\ufeff").removesuffix("\x1a")  # DOS ends files with the latter.
    text = re.sub(r"\r+\n|\r", "\n", text)
    if "\0" in text:
        problem = "a zero byte is not text. Save the file as UTF-8."
        raise Malformed(problem, line_at(text, text.index("\0"))).located(path)
    return text


def read_regex(path: FilePath, limits: Limits | None = None) -> str:
    """Return the pattern in a file. The blank lines that follow it are not part of it."""
    text = read_text(path, limits)
    if not text.strip():
        raise Malformed("the file is empty.").located(path)
    pattern = text[: (text + "\n").index("\n", len(text.rstrip()))]
    if pattern[-1].isspace() and pattern[-2] != "\\":
        warnings.warn(
            f"The regex in {name_of(path)} ends in a space, so every output will too. Remove the "
            "space, or write it as [ ].",
            FsmGuideWarning,
            stacklevel=2,
        )
    return pattern


def read_grammar(path: FilePath, limits: Limits | None = None) -> str:
    """Return the Lark or GBNF text in a file, with exactly one line end after it."""
    grammar = read_text(path, limits).rstrip()
    if not grammar:
        raise Malformed("the file is empty.").located(path)
    return grammar + "\n"


def name_of(path: FilePath) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def line_at(text: str, at: int) -> int:
    return text.count("\n", 0, at) + 1
