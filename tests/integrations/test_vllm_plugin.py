"""The switch of the vLLM plugin. What it switches on is tested in tests/engines."""

import subprocess
import sys
from pathlib import Path

import pytest

import fsm_guide_vllm


@pytest.mark.parametrize("value", ["", "0"])
def test_when_it_is_off_it_imports_nothing(monkeypatch, value):
    monkeypatch.setenv("FSM_GUIDE_VLLM", value)
    script = (
        "import os, sys; before = {*sys.modules}; import fsm_guide_vllm; "
        "fsm_guide_vllm.register(); print(*sys.modules.keys() - before)"
    )
    folder = Path(fsm_guide_vllm.__file__).parent
    assert (
        subprocess.check_output([sys.executable, "-c", script], cwd=folder) == b"fsm_guide_vllm\n"
    )


def test_a_value_that_is_neither_on_nor_off(monkeypatch):
    monkeypatch.setenv("FSM_GUIDE_VLLM", "please")
    with pytest.raises(ValueError, match="must be 1 or 0"):
        fsm_guide_vllm.register()


def test_a_part_of_vllm_that_is_missing_stops_the_start(monkeypatch):
    monkeypatch.setenv("FSM_GUIDE_VLLM", "1")
    monkeypatch.setitem(sys.modules, "vllm.exceptions", None)
    with pytest.raises(RuntimeError, match="It works with vLLM 0"):
        fsm_guide_vllm.register()
