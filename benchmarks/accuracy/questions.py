"""Questions whose right answers are tool calls. docs/accuracy.md gives the format."""

import hashlib
import json
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pydantic

from benchmarks.cases import HarnessError


class Call(pydantic.BaseModel):
    name: str
    arguments: dict[str, Any]


class Question(pydantic.BaseModel):
    """`ground_truth`, in BFCL's form, lists every right answer. Without it, only `calls` is."""

    name: str
    messages: list[dict[str, Any]] = pydantic.Field(min_length=1)
    tools: list[dict[str, Any]] = pydantic.Field(min_length=1)
    ground_truth: list[dict[str, dict[str, list[Any]]]] | None = None
    calls: list[Call] | None = None

    @pydantic.model_validator(mode="after")
    def _has_an_answer(self) -> "Question":
        if not (self.ground_truth or self.calls):
            raise ValueError("a question needs calls or ground_truth")
        return self


def read_questions(path: Path, seed: int) -> list[Question]:
    """Return all questions in an order drawn from `seed`, so that the first n are a sample."""
    questions: dict[str, Question] = {}
    for file, data in _files(path):
        for number, line in enumerate(data.splitlines(), 1):
            if not line.strip():
                continue
            try:
                question = Question.model_validate_json(line)
            except pydantic.ValidationError as error:
                raise HarnessError(f"{file}, line {number}: {error}") from None
            if questions.setdefault(question.name, question) is not question:
                raise HarnessError(f"{file}, line {number}: the name {question.name!r} is taken")
    if not questions:
        raise HarnessError(f"{path} holds no questions. docs/accuracy.md gives their format.")
    return [questions[name] for name in sorted(questions, key=lambda name: digest([seed, name]))]


def _files(path: Path) -> Iterator[tuple[str, bytes]]:
    if not path.exists():
        raise HarnessError(f"{path} does not exist. Name a file of questions with --questions.")
    if path.is_file() and tarfile.is_tarfile(path):
        with tarfile.open(path) as archive:
            for member in archive:
                if member.name.endswith(".jsonl") and (file := archive.extractfile(member)):
                    yield member.name, file.read()
    else:
        for each in sorted(path.glob("*.jsonl")) if path.is_dir() else [path]:
            yield str(each), each.read_bytes()


def digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:16]
