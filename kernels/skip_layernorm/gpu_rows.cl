// How a GPU's work-items share a row. The launcher defines the tiling, and SUMS as a vector type.

#define ROW_PACKS (HIDDEN / VECTOR)
#define CHUNK_PACKS (LANES * PACKS)
#define CHUNKS ((ROW_PACKS + CHUNK_PACKS - 1L) / CHUNK_PACKS)
#define GATHERERS (LANES > 64 ? 16 : LANES > 8 ? 4 : 1)

// Loops over an item's packs in one chunk. `at` counts packs from the start of the row.
#define FOR_PACKS _Pragma("unroll") for (int pack = 0; pack < PACKS; ++pack)
#define AT (chunk * CHUNK_PACKS + pack * LANES + lane)

// Sums a vector over the items of a row, and gives every one of them the totals. OpenCL 1.2 has no
// shuffles; two levels through local memory take two barriers, where a tree would take log LANES.
// Each barrier also keeps the next call's writers out of an array until it has been read.
SUMS sum_over_row(SUMS mine, uint lane, local SUMS* of_lane, local SUMS* of_gatherer) {
  if (LANES == 1) return mine;
  of_lane[lane] = mine;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (lane < GATHERERS) {
    for (int i = GATHERERS; i < LANES; i += GATHERERS) mine += of_lane[i + lane];
    of_gatherer[lane] = mine;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  SUMS totals = 0.0f;
  for (int i = 0; i < GATHERERS; ++i) totals += of_gatherer[i];
  return totals;
}
