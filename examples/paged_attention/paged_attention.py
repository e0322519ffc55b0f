"""One decoding step of attention, over a cache whose pages lie in any order."""

import torch


def tables(batch, pages, page_size):
    """No two sequences share a page, and each ends somewhere within its own."""
    return {
        "page_table": torch.randperm(batch * pages).view(batch, pages),
        "lengths": torch.randint(1, pages * page_size + 1, (batch,)),
    }


def reference(q, k_cache, v_cache, page_table, lengths):
    rows = []
    for query, own, length in zip(q, page_table, lengths.tolist(), strict=True):
        k, v = (cache[own].flatten(0, 1)[:length] for cache in (k_cache, v_cache))
        scores = torch.einsum("hd,thd->ht", query, k) / query.shape[-1] ** 0.5
        rows.append(torch.einsum("ht,thd->hd", scores.softmax(-1), v))
    return torch.stack(rows)


def batched(q, k_cache, v_cache, page_table, lengths):
    k, v = (cache[page_table].flatten(1, 2).transpose(1, 2) for cache in (k_cache, v_cache))
    seen = torch.arange(k.shape[2], device=q.device) < lengths[:, None, None, None]
    return torch.nn.functional.scaled_dot_product_attention(q[:, :, None], k, v, seen)[:, :, 0]
