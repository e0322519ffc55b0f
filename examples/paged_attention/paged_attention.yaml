# Tables that no distribution describes: kbench run examples/paged_attention
reference: paged_attention.py:reference
generate: paged_attention.py:tables
candidates:
  batched: paged_attention.py:batched
cases:
  - name: decode
    vars: {batch: 8, heads: 4, size: 64, pages: 6, page_size: 16}
    inputs:
      q: {shape: [batch, heads, size], dtype: float32, dist: normal}
      k_cache: &cache {shape: [batch * pages, page_size, heads, size], dtype: float32, dist: normal}
      v_cache: *cache
