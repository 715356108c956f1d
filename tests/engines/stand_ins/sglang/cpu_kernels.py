"""An SGLang plugin that puts plain PyTorch in place of the compiled kernels that check drafts.

The scheduler, the n-gram worker, the masks and the HTTP layer stay SGLang's own. A draft is a tree,
and `ancestors[request, i, j]` says whether its node j is node i or comes before it.
"""

import sys
import types

import torch


def link_tree(mask, lengths, positions, numbers, children, siblings, n_requests, width):
    from sglang.srt.speculative.ngram_worker import _derive_tree_links

    ancestors = mask.view(n_requests, width, width)
    positions[:] = (lengths[:, None] + ancestors.sum(-1) - 1).flatten()
    numbers[:] = torch.arange(n_requests * width).view(-1, width)
    children[:], siblings[:] = _derive_tree_links(mask.numpy(), n_requests, width)


def hand_out_slots(requests, table, starts, ends, slots, _):
    runs = slots[: int((ends - starts).sum())].split((ends - starts).tolist())
    for request, start, run in zip(requests, starts, runs, strict=True):
        table[request, start : start + len(run)] = run


def slots_of_drafts(req_pool_indices, req_to_token, start_offset, draft_token_num, **_):
    places = start_offset[:, None] + torch.arange(draft_token_num)
    return req_to_token[req_pool_indices[:, None], places].flatten().long()


def accept_greedily(predicts, accept_index, accept_token_num, candidates, target_predict, **tree):
    for row, numbers in enumerate(tree["retrieve_index"]):
        node, depth = 0, -1
        while node >= 0:
            depth, wanted = depth + 1, target_predict[row, node]
            accept_index[row, depth], predicts[numbers[node]] = numbers[node], wanted
            node = tree["retrieve_next_token"][row, node]
            while node >= 0 and candidates[row, node] != wanted:
                node = tree["retrieve_next_sibling"][row, node]
        accept_token_num[row] = depth
    return predicts, accept_index, accept_token_num


def keep_accepted(batch, accept_index, _, allocator):
    slots, is_accepted = batch.out_cache_loc, accept_index >= 0
    targets, sources = slots.view_as(accept_index)[is_accepted], slots[accept_index[is_accepted]]
    cache = allocator.get_kvcache()
    for buffer in (*cache.k_buffer, *cache.v_buffer):
        buffer[targets] = buffer[sources]


def with_drafts(extend):
    def attend(backend, query, key, value, layer, batch, *arguments, **options):
        if not batch.forward_mode.is_target_verify():
            return extend(backend, query, key, value, layer, batch, *arguments, **options)
        width, cache = batch.spec_info.draft_token_num, backend.kv_layers.read(layer.layer_id)
        keys, values = cache.key(), cache.value()
        keys[batch.out_cache_loc], values[batch.out_cache_loc] = (
            each.view(-1, *keys.shape[1:]) for each in (key, value)
        )
        queries, outputs = query.view(-1, width, layer.tp_q_head_num, layer.qk_head_dim), []
        for row, ancestors in enumerate(batch.spec_info.custom_mask.view(-1, width, width)):
            length, table = int(batch.seq_lens[row]), backend.req_to_token_pool.req_to_token
            slots = table[batch.req_pool_indices[row], : length + width]
            output = torch.nn.functional.scaled_dot_product_attention(
                *(each.swapaxes(0, 1) for each in (queries[row], keys[slots], values[slots])),
                attn_mask=torch.cat([ancestors.new_ones(width, length), ancestors], 1),
                scale=layer.scaling,
                enable_gqa=True,
            )
            outputs.append(output.swapaxes(0, 1).flatten(1))
        return torch.cat(outputs)

    return attend


def install():
    kernels = types.SimpleNamespace(reconstruct_indices_from_tree_mask=link_tree)
    sys.modules["sgl_kernel.speculative"] = kernels
    from sglang.srt.layers.attention.torch_native_backend import TorchNativeAttnBackend as Backend
    from sglang.srt.mem_cache import allocation, memory_pool
    from sglang.srt.speculative import eagle_utils, ngram_worker

    Backend.forward_extend = with_drafts(Backend.forward_extend)
    memory_pool.copy_all_layer_kv_cache_func = lambda *_, **__: None  # It is only warmed up.
    vars(allocation).update(assign_req_to_token_pool_func=hand_out_slots)
    vars(eagle_utils).update(_is_cpu=True, verify_tree_greedy_func=accept_greedily)
    vars(ngram_worker).update(
        _is_cpu=True,
        assign_extend_cache_locs_func=slots_of_drafts,
        move_accept_tokens_to_target_kvcache=keep_accepted,
    )
