// Skip-layernorm's backward pass, shaped for a GPU.
//
// A work-group takes tiles of ROWS whole rows in turn, laid out as in the forward pass, so grad_out
// and the residual are read once and grad_x is written once. An item keeps the sums of its columns
// in registers, and `sum_parts` adds up the groups' in a fixed order, with no atomics.
//
// A row too wide for that is read twice: `sum_wide_rows` sums it, and groups then own a chunk.

// Loading the last pack again, past the end of a row, spares a branch around each load.
#define CLAMPED min(AT, ROW_PACKS - 1L)

float4 sum_pack(Pack upstream, Pack saved, Pack weights, float mean) {
  const Floats distance = widen(saved) - mean, weighted = widen(upstream) * widen(weights);
  return (float4)(sum_of(distance), sum_of(weighted), sum_of(weighted * distance), 0.0f);
}

#if CHUNKS > 1
kernel __attribute__((reqd_work_group_size(LANES, 1, 1))) void sum_wide_rows(
    global const Pack* restrict grad_out, global const Pack* restrict residual,
    global const Pack* restrict gamma, global const float* restrict mean,
    global float4* restrict row_sums) {
  local float4 of_lane[LANES], of_gatherer[GATHERERS];
  const uint lane = get_local_id(0);
  const long row = get_group_id(0), start = row * ROW_PACKS;
  float4 sums = 0.0f;
  for (long chunk = 0; chunk < CHUNKS; ++chunk) FOR_PACKS {
    const long at = CLAMPED;
    const float4 next = sum_pack(grad_out[start + at], residual[start + at], gamma[at], mean[row]);
    if (AT < ROW_PACKS) sums += next;
  }
  sums = sum_over_row(sums, lane, of_lane, of_gatherer);
  if (lane == 0) row_sums[row] = sums;
}
#endif

// An item's share of a row, as it is stored.
typedef struct {
  Pack upstream[PACKS], saved[PACKS];
  float mean, scale;
} Share;

#define LOAD_SHARE(share, row)                                   \
  FOR_PACKS {                                                    \
    share.upstream[pack] = grad_out[row * ROW_PACKS + CLAMPED];  \
    share.saved[pack] = residual[row * ROW_PACKS + CLAMPED];     \
  }                                                              \
  share.mean = mean[row];                                        \
  share.scale = inv_std[row]

kernel __attribute__((reqd_work_group_size(LANES * ROWS, 1, 1))) void differentiate(
    global const Pack* restrict grad_out, global const Pack* restrict grad_residual,
    global const Pack* restrict residual, global const Pack* restrict gamma,
    global const float* restrict mean, global const float* restrict inv_std,
    global const float4* restrict row_sums, global Pack* restrict grad_x,
    global Floats* restrict partials, long rows) {
  local float4 of_lane[ROWS][LANES], of_gatherer[ROWS][GATHERERS];
  local Floats of_slot[ROWS][LANES];
  const uint lane = get_local_id(0) % LANES, slot = get_local_id(0) / LANES;
  const long part = get_group_id(0), chunk = CHUNKS > 1 ? get_group_id(1) : 0;
  const long step = get_num_groups(0) * ROWS;

  Pack weights[PACKS];
  Floats totals[3][PACKS];
  FOR_PACKS {
    weights[pack] = gamma[CLAMPED];
    FOR_WANTED totals[sum][pack] = 0.0f;
  }
  // Items past the last row must still reach the barriers: they redo that row and keep nothing.
  long ahead = min(part * ROWS + slot, rows - 1);
  Share next;
  LOAD_SHARE(next, ahead);

  for (long first = part * ROWS; first < rows; first += step) {
    const long row = ahead;
    const Share own = next;
    // These loads are in flight while the row is summed.
    Pack through[PACKS];
    if (HAS_GRAD_RESIDUAL) FOR_PACKS through[pack] = grad_residual[row * ROW_PACKS + CLAMPED];
    ahead = min(row + step, rows - 1);
    LOAD_SHARE(next, ahead);

    float4 sums = 0.0f;
    if (CHUNKS > 1) {
      sums = row_sums[row];
    } else {
      FOR_PACKS if (AT < ROW_PACKS)
        sums += sum_pack(own.upstream[pack], own.saved[pack], weights[pack], own.mean);
      sums = sum_over_row(sums, lane, of_lane[slot], of_gatherer[slot]);
    }
    const Row common = ROW_FROM(sums, own.mean, own.scale);
    FOR_PACKS if (first + slot < rows && AT < ROW_PACKS) {
      const Floats upstream = widen(own.upstream[pack]);
      const Floats normal = NORMAL(common, widen(own.saved[pack]));
      Floats gradient = GRADIENT(common, upstream * widen(weights[pack]), normal);
      if (HAS_GRAD_RESIDUAL) gradient += widen(through[pack]);
      grad_x[row * ROW_PACKS + AT] = narrow(gradient);
      const Floats terms[] = {upstream * normal, upstream, gradient};
      FOR_WANTED totals[sum][pack] += terms[sum];
    }
  }

  FOR_WANTED FOR_PACKS {
    Floats total = totals[sum][pack];
    if (ROWS > 1) {
      of_slot[slot][lane] = total;
      barrier(CLK_LOCAL_MEM_FENCE);
      if (slot == 0) for (int other = 1; other < ROWS; ++other) total += of_slot[other][lane];
      barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (slot == 0 && AT < ROW_PACKS) partials[(part * 3 + sum) * ROW_PACKS + AT] = total;
  }
}

// A work-group owns COLUMNS packs of one of the three sums, and SHARERS items share each pack.
kernel __attribute__((reqd_work_group_size(COLUMNS * SHARERS, 1, 1))) void sum_parts(
    global const Floats* restrict partials, global Pack* restrict grad_gamma,
    global Pack* restrict grad_beta, global Pack* restrict grad_bias, int parts) {
  local Floats of_sharer[SHARERS][COLUMNS];
  const uint column = get_local_id(0) % COLUMNS, sharer = get_local_id(0) / COLUMNS;
  const long at = get_group_id(0) * COLUMNS + column;
  const int sum = get_group_id(1);
  const bool works = IS_WANTED(sum) && at < ROW_PACKS;
  Floats total = 0.0f;
  if (works)
#pragma unroll 4
    for (long part = sharer; part < parts; part += SHARERS)
      total += partials[(part * 3 + sum) * ROW_PACKS + at];
  of_sharer[sharer][column] = total;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (works && sharer == 0) {
    for (int other = 1; other < SHARERS; ++other) total += of_sharer[other][column];
    TARGET(sum)[at] = narrow(total);
  }
}
