// Skip-layernorm's backward pass, shaped for a CPU.
//
// A work-item owns a run of whole rows. It reads each row from memory to sum it, and again from the
// cache to write grad_x. Its column sums stay in the cache too, and `sum_parts` adds up the items'.
//
// Memory would idle while a row is worked on in cache, so the next row is prefetched meanwhile.

#define CHAINS 2  // of three sums each, which is enough to hide an addition's latency

typedef struct {
  global const Element *grad_out, *grad_residual, *residual, *gamma;
  global Element* grad_x;
  global float* partials;
} Tensors;

INLINE float4 sum_row(Tensors at, float mean) {
  Floats distances[CHAINS] = {0.0f}, weights[CHAINS] = {0.0f}, products[CHAINS] = {0.0f};
  long i = 0;
  for (; i + CHAINS * VECTOR <= HIDDEN; i += CHAINS * VECTOR) {
    if (HAS_GRAD_RESIDUAL) PREFETCH(at.grad_residual + i);
#pragma unroll
    for (int c = 0; c < CHAINS; ++c) {
      const long column = i + c * VECTOR;
      const Floats distance = load(at.residual + column) - mean;
      const Floats weighted = load(at.grad_out + column) * load(at.gamma + column);
      distances[c] += distance;
      weights[c] += weighted;
      products[c] += weighted * distance;
    }
  }
  float4 sums = (float4)(sum_of(distances[0] + distances[1]), sum_of(weights[0] + weights[1]),
                         sum_of(products[0] + products[1]), 0.0f);
  for (; i < HIDDEN; ++i) {
    const float distance = load_one(at.residual + i) - mean;
    const float weighted = load_one(at.grad_out + i) * load_one(at.gamma + i);
    sums += (float4)(distance, weighted, weighted * distance, 0.0f);
  }
  return sums;
}

INLINE void write_singly(Tensors at, Row row, long i, long end) {
  for (; i < end; ++i) {
    const float upstream = load_one(at.grad_out + i);
    const float normal = NORMAL(row, load_one(at.residual + i));
    float gradient = GRADIENT(row, upstream * load_one(at.gamma + i), normal);
    if (HAS_GRAD_RESIDUAL) gradient += load_one(at.grad_residual + i);
    store_one(at.grad_x + i, gradient);
    const float terms[] = {upstream * normal, upstream, gradient};
    FOR_WANTED at.partials[sum * (long)HIDDEN + i] += terms[sum];
  }
}

// `head` counts the columns before grad_x reaches the start of a cache line.
INLINE void write(Tensors at, Row row, long head) {
  write_singly(at, row, 0, head);
  long line = head;
  for (; line + LINE <= HIDDEN; line += LINE) {
    PREFETCH(at.grad_out + HIDDEN + line);
    PREFETCH(at.residual + HIDDEN + line);
    Pack packs[LINE / VECTOR];
#pragma unroll
    for (int pack = 0; pack < LINE / VECTOR; ++pack) {
      const long i = line + pack * VECTOR;
      const Floats upstream = load(at.grad_out + i), normal = NORMAL(row, load(at.residual + i));
      Floats gradient = GRADIENT(row, upstream * load(at.gamma + i), normal);
      if (HAS_GRAD_RESIDUAL) gradient += load(at.grad_residual + i);
      packs[pack] = narrow(gradient);
      const Floats terms[] = {upstream * normal, upstream, gradient};
      FOR_WANTED ((global UnalignedFloats*)(at.partials + sum * (long)HIDDEN + i))->value += terms[sum];
    }
    // The stores come together so that a streamed line fills at once.
#pragma unroll
    for (int pack = 0; pack < LINE / VECTOR; ++pack)
      PUT((global Pack*)(at.grad_x + line) + pack, packs[pack]);
  }
  write_singly(at, row, line, HIDDEN);
}

kernel void differentiate(
    global const Element* restrict grad_out, global const Element* restrict grad_residual,
    global const Element* restrict residual, global const Element* restrict gamma,
    global const float* restrict mean, global const float* restrict inv_std,
    global const float4* unused_row_sums, global Element* restrict grad_x,
    global float* restrict partials, long rows) {
  const long part = get_global_id(0), parts = get_global_size(0);
  partials += part * 3 * HIDDEN;
  FOR_WANTED for (long i = 0; i < HIDDEN; ++i) partials[sum * (long)HIDDEN + i] = 0.0f;
  for (long row = rows * part / parts, end = rows * (part + 1) / parts; row < end; ++row) {
    const long start = row * HIDDEN;
    const Tensors at = {grad_out + start, grad_residual + start, residual + start,
                        gamma,            grad_x + start,        partials};
    const float4 sums = sum_row(at, mean[row]);
    write(at, ROW_FROM(sums, mean[row], inv_std[row]), MIN(-start & (LINE - 1), HIDDEN));
  }
  FENCE();
}

// A work-item owns COLUMNS columns of every part.
kernel void sum_parts(global const float* restrict partials, global Element* restrict grad_gamma,
                      global Element* restrict grad_beta, global Element* restrict grad_bias,
                      int parts) {
  const long first = get_global_id(0) * COLUMNS;
  const int width = MIN(COLUMNS, HIDDEN - first);
  FOR_WANTED {
    float totals[COLUMNS] = {0.0f};
    for (long part = 0; part < parts; ++part)
      for (int i = 0; i < width; ++i) totals[i] += partials[(part * 3 + sum) * HIDDEN + first + i];
    for (int i = 0; i < width; ++i) store_one(TARGET(sum) + first + i, totals[i]);
  }
}
