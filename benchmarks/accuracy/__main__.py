"""Runs a model over questions with right answers: free, under our masks and under llguidance's."""

import argparse
import importlib.metadata
import json
import sys
from pathlib import Path
from typing import Any

import fsm_guide as fg
from benchmarks.accuracy.questions import digest, read_questions
from benchmarks.accuracy.report import report
from benchmarks.cases import HarnessError
from benchmarks.options import positive, run_command, show

_HARNESS = Path(__file__).parents[1]


def main(argv: list[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    everything = read_questions(options.questions, options.seed)
    settings = {
        "model": options.model,
        "max_new_tokens": options.max_new_tokens,
        "questions": digest(sorted(each.model_dump_json() for each in everything)),
        "code": _digest_of_code(),
        **{name: _version(name) for name in ("llguidance", "torch", "transformers")},
    }
    answers = _resumed(options.results, settings)
    questions = everything[: options.count]
    if pending := [question for question in questions if question.name not in answers]:
        from benchmarks.accuracy.decoding import Decoder  # torch takes seconds to import.

        decoder = Decoder(options.model, options.max_new_tokens)
        pending.sort(key=lambda question: len(decoder.prompt_for(question)))  # For less padding.
        while pending:
            print(f"{len(questions) - len(pending)} of {len(questions)} done", file=sys.stderr)
            batch, pending = pending[: options.batch_size], pending[options.batch_size :]
            new = dict(zip((each.name for each in batch), decoder.answer(batch), strict=True))
            answers |= new
            _save(options.results, settings, answers)
    show(report(questions, answers))
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.accuracy",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add(
        "--questions",
        type=Path,
        default="../shared/data/bfcl.tar.xz",
        help="a file of JSON Lines, or a folder or a tar archive of .jsonl files",
    )
    add("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="a name or a folder")
    add("--count", type=positive(int), default=120, help="how many questions are drawn")
    add("--seed", type=int, default=0, help="of that draw")
    add("--max-new-tokens", type=positive(int), default=160, help="where an output is cut off")
    add("--batch-size", type=positive(int), default=15, help="questions that run together")
    add(
        "--results",
        type=Path,
        default=_HARNESS / "results" / "accuracy.json",
        help="the file of answers, from which a run resumes",
    )
    return parser


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        raise HarnessError(f"{package} is missing: pip install '.[bench,transformers]'") from None


def _digest_of_code() -> str:
    """Cover all that decides what is written. Answers are judged anew for each report."""
    files = sorted(Path(fg.__file__).parent.rglob("*.py"))
    files += [_HARNESS / "accuracy" / "decoding.py", _HARNESS / "engines" / "peer_llguidance.py"]
    return digest([file.read_text(encoding="utf-8") for file in files])


def _resumed(path: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the answers so far. A file that cannot be written fails now, before the model runs."""
    answers = {}
    if path.exists():
        try:
            stored = json.loads(path.read_bytes())
            changed = [name for name in settings if stored["settings"][name] != settings[name]]
            answers = dict(stored["answers"])
        except (ValueError, LookupError, TypeError):
            raise HarnessError(f"{path} is no file of answers. Name another --results.") from None
        if changed:
            raise HarnessError(
                f"{path} is from a run that differs in: {', '.join(changed)}. Delete it, or name "
                "another --results."
            )
    _save(path, settings, answers)
    return answers


def _save(path: Path, settings: dict[str, Any], answers: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{path.name}.part")
    unfinished.write_text(json.dumps({"settings": settings, "answers": answers}, indent=1))
    unfinished.replace(path)


if __name__ == "__main__":
    run_command(main)
