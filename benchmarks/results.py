"""A folder of results: one JSON file for each part, so that separate runs add up."""

import contextlib
import json
import os
import platform
import re
from pathlib import Path
from typing import Any

from benchmarks.cases import HarnessError
from benchmarks.engines import version
from benchmarks.parts.plan import Plan

Results = dict[str, dict[str, Any]]  # By part: its "setting" and its "data".


def save_part(folder: Path, part: str, plan: Plan, data: dict[str, Any]) -> None:
    """Replace the part's earlier results, in one step."""
    setting = {
        "corpus": plan.folder.resolve().name if plan.folder else "the harness's own set",
        "vocabulary": f"{plan.vocabulary} ({len(plan.tokenizer.table.tokens):,} tokens)",
        "key_order": plan.key_order,
        "time_limit": plan.caps.seconds,
        "versions": {name: version(name) for name in plan.engines},
        "machine": _machine(),
    }
    unfinished = folder / f"{part}.part"
    unfinished.write_text(json.dumps({"setting": setting, "data": data}, separators=(",", ":")))
    unfinished.replace(folder / f"{part}.json")


def load_results(folder: Path, parts: list[str]) -> Results:
    results = {}
    for part in parts:
        path = folder / f"{part}.json"
        try:
            results[part] = json.loads(path.read_bytes())
        except FileNotFoundError:
            continue
        except (OSError, ValueError) as error:
            raise HarnessError(f"{path} is unreadable ({error}). Run that part again.") from None
    if not results:
        raise HarnessError(f"{folder} holds no results. Run `python -m benchmarks` first.")
    return results


def _machine() -> str:
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            processor = found[1]
    python = platform.python_version()
    return f"one of {os.cpu_count()} cores of {processor}, {platform.system()}, Python {python}"
