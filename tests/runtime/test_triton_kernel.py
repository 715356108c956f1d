"""The GPU's kernel equals the CPU's in Triton's interpreter, and compiles for a real GPU."""

import contextlib
import importlib
import re
import sys

import numpy as np
import pytest

import fsm_guide as fg
from fsm_guide.runtime import devices

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
MODULE = "fsm_guide.runtime.triton_kernel"
TYPES = [torch.float32, torch.float16, torch.bfloat16, torch.float64]


def load(monkeypatch, interpret):
    monkeypatch.setenv("TRITON_INTERPRET", interpret)
    sys.modules.pop(MODULE, None)
    yield importlib.import_module(MODULE)
    del sys.modules[MODULE]


@pytest.fixture
def interpreted(monkeypatch):
    yield from load(monkeypatch, "1")


@pytest.fixture
def compiled(monkeypatch):
    yield from load(monkeypatch, "0")


@pytest.fixture
def as_if_on_cuda(interpreted, monkeypatch):
    """Inside this context, `apply_bitmask` sends CPU tensors the way of CUDA's."""

    @contextlib.contextmanager
    def context(is_capturing=False):
        with monkeypatch.context() as patch:
            patch.setattr(torch.Tensor, "is_cuda", True)
            patch.setattr(torch.cuda, "device", contextlib.nullcontext)
            patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: is_capturing)
            patch.setattr(devices, "_without_triton", set())
            patch.setattr("fsm_guide.runtime.bitmask.kernels", None)
            yield

    return context


def example(width, n_words):
    rng = np.random.default_rng(width)
    bits = rng.random((5, 32 * n_words)) < np.array([[0.5], [0.97], [0.02], [1], [0]])
    words = np.packbits(bits, axis=1, bitorder="little").view(np.int32)
    return torch.from_numpy(rng.normal(size=(5, 2, 2 * width))), torch.from_numpy(words)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("width", "n_words"), [(1, 1), (150, 9), (4097, 129), (9000, 130)])
@pytest.mark.parametrize("step", [1, 2])
def test_any_type_width_and_stride(as_if_on_cuda, dtype, width, n_words, step):
    whole, bitmask = example(width, n_words)
    whole, part = whole.to(dtype), np.s_[:, 1, : step * width : step]
    expected = whole.clone()
    fg.apply_bitmask(expected[part], bitmask)
    with as_if_on_cuda():
        fg.apply_bitmask(whole[part], bitmask if step == 1 else bitmask.T.contiguous().T)
    assert torch.equal(whole, expected)


@pytest.mark.parametrize(
    ("indices", "rows"),
    [
        ([], []),
        ([4, 0], [0, 4]),
        (torch.tensor([1, 9, 2, 9])[::2], [1, 2]),
        (torch.tensor([-1, 2, 5, 2**30], dtype=torch.int32), [2]),
    ],
)
def test_indices(as_if_on_cuda, indices, rows):
    whole, bitmask = example(150, 5)
    logits = torch.cat([whole[:, 0], whole[:, 1]])
    expected = logits.clone()
    fg.apply_bitmask(expected, bitmask, indices=rows)
    with as_if_on_cuda():
        fg.apply_bitmask(logits, bitmask, indices=indices)
    assert torch.equal(logits, expected)


def test_a_graph_must_not_capture_the_hosts_memory(as_if_on_cuda):
    logits, bitmask = torch.zeros(1, 8), torch.zeros(1, 1, dtype=torch.int32)
    with as_if_on_cuda(is_capturing=True):
        with pytest.raises(fg.BitmaskError, match="CUDA graph"):
            fg.apply_bitmask(logits, bitmask, indices=[0])
        fg.apply_bitmask(logits, bitmask, indices=torch.tensor([0]))
    assert logits.isneginf().all()


def test_torch_takes_over_where_triton_fails(as_if_on_cuda, interpreted, monkeypatch):
    monkeypatch.setattr(interpreted, "mask_block", None)
    logits, bitmask = torch.zeros(2, 8), torch.zeros(2, 1, dtype=torch.int32)
    with as_if_on_cuda(), monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "is_cpu", False)
        with pytest.warns(fg.FsmGuideWarning, match="Triton failed"):
            fg.apply_bitmask(logits, bitmask, indices=[0])
        fg.apply_bitmask(logits, bitmask, indices=[1])  # It warns only once.
    assert logits.isneginf().all()


@pytest.mark.parametrize(
    ("cell", "value", "index"),
    [("i16", -(1 << 7), None), ("i32", -(1 << 23), "*i32"), ("i64", -(1 << 52), "*i64")],
)
def test_it_compiles_for_sm_90(compiled, monkeypatch, tmp_path, cell, value, index):
    from triton.backends.compiler import GPUTarget

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    constants = {"value": value, "block_words": compiled.BLOCK_WORDS}
    if index is None:  # A launch turns None, and any integer that is 1, into a constant.
        constants |= {"indices": None, "height": 1, "cell_stride": 1, "word_stride": 1}
    signature = dict.fromkeys(compiled.mask_block.arg_names, "i32")
    signature |= {"cells": f"*{cell}", "words": "*i32", "indices": index}
    signature |= dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(compiled.mask_block, signature, constants)
    code = triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm
    assert code["cubin"].startswith(b"\x7fELF")
    stores = re.findall(r"(\S*) st\.global\S*\.b(\d+)", code["ptx"])
    assert {(guard[:3], bits) for guard, bits in stores} == {("@%p", cell[1:])}
