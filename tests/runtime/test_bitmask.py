"""Applying a bitmask equals unpacking its bits and choosing."""

import numpy as np
import pytest

import fsm_guide as fg
from fsm_guide.runtime import devices

torch = pytest.importorskip("torch")
TYPES = [torch.float32, torch.float16, torch.bfloat16, torch.float64]


def example(width, n_words=5):
    """Rows that are mixed, dense, sparse, full and empty."""
    rng = np.random.default_rng(width)
    bits = rng.random((5, 32 * n_words)) < np.array([[0.5], [0.97], [0.02], [1], [0]])
    logits = torch.from_numpy(rng.normal(size=(5, width)))
    allowed = np.pad(bits, ((0, 0), (0, width)))[:, :width]
    expected = torch.where(torch.from_numpy(allowed), logits, -torch.inf)
    return logits, np.packbits(bits, axis=1, bitorder="little").view(np.int32), expected


def apply_with_torch(logits, bitmask):
    devices.apply_with_torch(logits, bitmask, [range(len(logits))])


@pytest.mark.parametrize("apply", [fg.apply_bitmask, apply_with_torch])
@pytest.mark.parametrize("width", [1, 31, 128, 150, 160, 161, 300])
@pytest.mark.parametrize("dtype", TYPES)
def test_tensors(apply, width, dtype):
    logits, bitmask, expected = example(width)
    logits = logits.to(dtype)
    apply(logits, torch.from_numpy(bitmask) if width % 2 else bitmask)
    assert torch.equal(logits, expected.to(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64])
def test_arrays_and_single_rows(dtype):
    logits, bitmask, expected = example(150)
    rows = logits.numpy().astype(dtype)
    first = rows[0].copy()
    fg.apply_bitmask(rows, torch.from_numpy(bitmask))
    fg.apply_bitmask(first, bitmask[:1])
    assert np.array_equal(rows, expected.numpy().astype(dtype))
    assert np.array_equal(first, rows[0])


@pytest.mark.parametrize("part", [np.s_[:, -1, :150], np.s_[:, 0, ::2]])
def test_a_view_is_masked_and_its_surroundings_are_not(part):
    logits, bitmask, expected = example(150)
    whole, untouched = torch.zeros(5, 2, 300), torch.zeros(5, 2, 300)
    whole[part], untouched[part] = logits, expected
    fg.apply_bitmask(whole[part], bitmask)
    assert torch.equal(whole, untouched)


def test_logits_with_gradients_and_in_inference_mode():
    logits, bitmask, expected = example(150)
    tracked = logits.clone().requires_grad_() * 1
    fg.apply_bitmask(tracked, bitmask)
    with torch.inference_mode():
        untracked = logits.clone()
        fg.apply_bitmask(untracked, bitmask)
    assert torch.equal(tracked, expected) and torch.equal(untracked, expected)


def test_another_device_is_never_read_by_the_host():
    logits = torch.empty(5, 150, device="meta")  # Reading a meta tensor raises.
    fg.apply_bitmask(logits, example(150)[1])
    assert logits.is_meta


@pytest.mark.parametrize(
    "indices", [[], [4], [3, 0, 1, 3], range(5), np.array([2, 4]), torch.tensor([0, 2, 3])]
)
@pytest.mark.parametrize("path", ["numpy", "strided", "tensor", "gradient"])
def test_only_the_rows_that_are_named(path, indices):
    logits, bitmask, masked = example(170)
    logits = torch.cat([logits, logits[:2]])  # The two need not be equally high.
    expected, rows = logits.clone(), [int(row) for row in indices]
    expected[rows] = masked[rows]
    if path == "strided":
        logits = logits.T.contiguous().T
    elif path == "gradient":
        logits = logits.requires_grad_() * 1
    fg.apply_bitmask(logits.numpy() if path == "numpy" else logits, bitmask, indices=indices)
    assert torch.equal(logits, expected)


@pytest.mark.parametrize("indices", [[0, 2], [-1], [0.0], [True], [[0]], 1, "0", np.array(0)])
def test_bad_indices_change_nothing(indices):
    logits = np.zeros((3, 8), np.float32)
    with pytest.raises(fg.BitmaskError, match="indices"):
        fg.apply_bitmask(logits, np.zeros((2, 1), np.int32), indices=indices)
    assert not logits.any()


def test_torch_needs_no_large_temporary(monkeypatch):
    monkeypatch.setattr(devices, "_MAX_TEMPORARY_BYTES", 2 * 32 * 1000)
    logits, bitmask, expected = example(32_000, 1000)
    with torch.profiler.profile(profile_memory=True) as profile:
        apply_with_torch(logits, torch.from_numpy(bitmask))
    assert max(event.cpu_memory_usage for event in profile.events()) == 2 * 32 * 1000
    assert torch.equal(logits, expected)


@pytest.mark.parametrize(
    ("device", "is_pinned", "waits"),
    [("cuda", False, False), ("cuda", True, True), ("mps", False, True), ("xpu", False, True)],
)
def test_a_copy_blocks_unless_its_source_is_read_at_once(monkeypatch, device, is_pinned, waits):
    monkeypatch.setattr(torch.Tensor, "is_pinned", lambda _: is_pinned)
    monkeypatch.setattr(torch.Tensor, "to", lambda _, device, non_blocking: not non_blocking)
    assert devices.to_device(fg.allocate_bitmask(1, 8), torch.device(device)) is waits


def test_a_new_bitmask_allows_everything():
    bitmask = fg.allocate_bitmask(2, 33)
    assert bitmask.dtype == np.int32 and bitmask.tolist() == [[-1, -1], [-1, -1]]


@pytest.mark.parametrize("sizes", [(-1, 8), (1, 0), (1.0, 8), (1, "8")])
def test_bad_sizes(sizes):
    with pytest.raises(fg.UsageError):
        fg.allocate_bitmask(*sizes)


@pytest.mark.parametrize(
    ("logits", "message"),
    [
        (np.zeros((3, 8), np.float32), "one row for each"),
        (np.zeros((2, 1, 8), np.float32), "last position"),
        (np.zeros((2, 8), np.int32), "dtype"),
        ([[0.0] * 8] * 2, "list"),
        (np.broadcast_to(np.float32(0), (2, 8)), "read-only"),
        (torch.zeros(8).expand(2, 8), "share their memory"),
    ],
)
def test_bad_logits(logits, message):
    with pytest.raises(fg.BitmaskError, match=message):
        fg.apply_bitmask(logits, fg.allocate_bitmask(2, 8))
