// Fused skip-layernorm, shaped for a GPU.
//
// A work-group owns ROWS rows. LANES work-items share each, and an item holds PACKS packs of VECTOR
// neighbours in registers as float, so x and skip are read once and each output is written once.
// Neighbouring lanes take neighbouring packs, which coalesces. Pointers are to whole packs, since
// vloadn promises no alignment and compilers split it.
//
// A row too wide for that goes in chunks, twice: for its statistics, and then to be normalised.

// x + skip + bias, and zero past the end of the row. No store comes between these loads, so all
// can be in flight at once.
void load_sums(Floats* sums, long chunk, uint lane, global const Pack* x, global const Pack* skip,
               global const Pack* bias) {
  FOR_PACKS {
    const long at = min(AT, ROW_PACKS - 1L);  // loading anyway spares a branch around each load
    Floats sum = widen(x[at]) + widen(skip[at]);
    if (HAS_BIAS) sum += widen(bias[at]);
    sums[pack] = AT < ROW_PACKS ? sum : (Floats)0.0f;
  }
}

kernel __attribute__((reqd_work_group_size(LANES * ROWS, 1, 1))) void skip_layernorm(
    global const Pack* restrict x, global const Pack* restrict skip,
    global const Pack* restrict gamma, global const Pack* restrict beta,
    global const Pack* restrict bias, global Pack* restrict out, global Pack* restrict residual,
    global float* restrict mean, global float* restrict inv_std, long rows, long skip_rows,
    float epsilon) {
  local float2 of_lane[ROWS][LANES], of_gatherer[ROWS][GATHERERS];
  const uint lane = get_local_id(0) % LANES, slot = get_local_id(0) / LANES;
  const long own_row = ((long)get_group_id(1) * get_num_groups(0) + get_group_id(0)) * ROWS + slot;
  // Items past the last row must still reach the barriers: they redo that row and store nothing.
  const bool stores = own_row < rows;
  const long row = min(own_row, rows - 1);
  x += row * ROW_PACKS;
  skip += (BROADCAST ? row % skip_rows : row) * ROW_PACKS;

  Floats sums[PACKS];
  Moments moments = {0.0f, 0.0f};
  for (long chunk = 0; chunk < CHUNKS; ++chunk) {
    const long start = chunk * CHUNK_PACKS * VECTOR;
    const int width = min((long)CHUNK_PACKS * VECTOR, HIDDEN - start);
    load_sums(sums, chunk, lane, x, skip, bias);
    float2 total = 0.0f, powers = 0.0f;
    FOR_PACKS {
      if (HAS_RESIDUAL && stores && AT < ROW_PACKS) residual[row * ROW_PACKS + AT] = narrow(sums[pack]);
      total.x += sum_of(sums[pack]);
    }
    const float guess = sum_over_row(total, lane, of_lane[slot], of_gatherer[slot]).x / width;
    FOR_PACKS {
      const Floats distance = AT < ROW_PACKS ? sums[pack] - guess : (Floats)0.0f;
      powers += (float2)(sum_of(distance), sum_of(distance * distance));
    }
    powers = sum_over_row(powers, lane, of_lane[slot], of_gatherer[slot]);
    moments = merge(moments, corrected(guess, powers, width), start, width);
  }
  if (!stores) return;

  const float scale = rsqrt(moments.squares / HIDDEN + epsilon);
  if (HAS_MEAN && lane == 0) mean[row] = moments.mean;
  if (HAS_INV_STD && lane == 0) inv_std[row] = scale;

  // Backwards: the last chunk is still in registers, and those just before it in cache.
  for (long chunk = CHUNKS - 1; chunk >= 0; --chunk) {
    if (chunk < CHUNKS - 1) load_sums(sums, chunk, lane, x, skip, bias);
    FOR_PACKS if (AT < ROW_PACKS) {
      Floats values = (sums[pack] - moments.mean) * scale * widen(gamma[AT]);
      if (HAS_BETA) values += widen(beta[AT]);
      out[row * ROW_PACKS + AT] = narrow(values);
    }
  }
}
