"""A vLLM plugin that lets the CUDA wheel run on a CPU, with attention in plain PyTorch.

The scheduler, the model runner, the sampler and the HTTP layer stay vLLM's own. Its caches have
the shape [block, head, offset in the block, feature].
"""

import copy

import torch


def store(key, value, key_cache, value_cache, slot_mapping, *_, **__):
    block_size = key_cache.size(2)
    for token, slot in enumerate(slot_mapping[: len(key)].tolist()):
        if slot >= 0:  # The rest are padding.
            block, offset = divmod(slot, block_size)
            key_cache[block, :, offset], value_cache[block, :, offset] = key[token], value[token]


def attend(
    *, query, key_cache, value_cache, output, query_start_loc, seq_lens, block_table, **rest
):
    block_size = key_cache.size(2)
    bounds = zip(query_start_loc.tolist(), query_start_loc[1:].tolist(), strict=False)
    for (first, last), length, table in zip(bounds, seq_lens.tolist(), block_table, strict=False):
        if first < last:
            past = torch.arange(length)
            places = table[past // block_size].long(), slice(None), past % block_size
            by_head = (query[first:last], key_cache[places], value_cache[places])
            output[first:last] = torch.nn.functional.scaled_dot_product_attention(
                *(tensor.swapaxes(0, 1) for tensor in by_head),
                attn_mask=past <= past[first - last :, None],
                scale=rest["scale"],
                enable_gqa=True,
            ).swapaxes(0, 1)


def with_boolean_mask(method, position):
    """Triton's interpreter makes some masks int32, and then refuses them."""

    def converting(*arguments):
        mask = copy.copy(arguments[position])
        mask.data = mask.data != 0
        return method(*arguments[:position], mask, *arguments[position + 1 :])

    return converting


def install():
    import vllm._cpu_ops
    import vllm.platforms.cpu
    import vllm.v1.sample.ops.topk_topp_sampler as truncation
    from triton.runtime import interpreter

    def nothing(*_, **__):
        return None

    vars(vllm._cpu_ops).update(
        cpu_attn_reshape_and_cache=store,
        cpu_attention_with_kv_cache=attend,
        cpu_attn_get_scheduler_metadata=nothing,
    )
    torch.ops._C.init_cpu_memory_env = nothing
    truncation.HAS_TRITON = False  # Triton's interpreter cannot run this kernel.
    # The interpreter's cost is for each block, so let one block hold a whole row of logits.
    for kernel, sizes in vllm.platforms.cpu._TRITON_CPU_KERNEL_HEURISTICS.items():
        if kernel.endswith("._apply_grammar_bitmask_kernel"):
            sizes["BLOCK_SIZE"] = 2**16
    builder = interpreter.InterpreterBuilder
    builder.create_masked_load = with_boolean_mask(builder.create_masked_load, 2)
    builder.create_masked_store = with_boolean_mask(builder.create_masked_store, 3)
