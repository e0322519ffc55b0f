// Fused skip-layernorm, shaped for a CPU.
//
// A work-item owns a run of ROWS whole rows, so each core streams through memory with no barriers.
// A row's sums wait in a private array, in the first-level cache, while it is measured: x and skip
// are read once and each output is written once. A row wider than that array goes in chunks, twice.
//
// Memory would idle while a row is worked on in cache, so the next row is prefetched meanwhile.

#define CHUNK (HIDDEN < 8192 ? HIDDEN : 8192)
#define CHUNKS ((HIDDEN + CHUNK - 1L) / CHUNK)
#define CHAINS 4  // independent sums, since an addition takes about as many cycles
#define FOR_CHAINS _Pragma("unroll") for (int c = 0, at = i; c < CHAINS; ++c, at += VECTOR)

// Every tensor from one chunk's first column on.
typedef struct {
  global const Element *x, *skip, *gamma, *beta, *bias;
  global Element *out, *residual;
  int width;
  int head;  // columns before the outputs reach the start of a cache line
} Chunk;

INLINE Floats load_sum(Chunk chunk, int at) {
  const Floats sum = load(chunk.x + at) + load(chunk.skip + at);
  return HAS_BIAS ? sum + load(chunk.bias + at) : sum;
}

INLINE float sum_of_chains(const Floats* chains) {
  return sum_of(chains[0] + chains[1] + (chains[2] + chains[3]));
}

// Writes x + skip + bias to `sums`, and returns their total.
INLINE float add(Chunk chunk, float* sums) {
  Floats totals[CHAINS] = {0.0f, 0.0f, 0.0f, 0.0f};
  int i = 0;
  for (; i + CHAINS * VECTOR <= chunk.width; i += CHAINS * VECTOR)
    FOR_CHAINS totals[c] += *(Floats*)(sums + at) = load_sum(chunk, at);
  for (; i + VECTOR <= chunk.width; i += VECTOR)
    totals[0] += *(Floats*)(sums + i) = load_sum(chunk, i);
  float total = sum_of_chains(totals);
  for (; i < chunk.width; ++i) {
    sums[i] = load_one(chunk.x + i) + load_one(chunk.skip + i);
    if (HAS_BIAS) sums[i] += load_one(chunk.bias + i);
    total += sums[i];
  }
  return total;
}

INLINE Moments measure(const float* sums, int width, float total) {
  const float guess = total / width;
  Floats distances[CHAINS] = {0.0f, 0.0f, 0.0f, 0.0f}, squares[CHAINS] = {0.0f, 0.0f, 0.0f, 0.0f};
  int i = 0;
  for (; i + CHAINS * VECTOR <= width; i += CHAINS * VECTOR) FOR_CHAINS {
    const Floats distance = *(const Floats*)(sums + at) - guess;
    distances[c] += distance;
    squares[c] += distance * distance;
  }
  float2 powers = (float2)(sum_of_chains(distances), sum_of_chains(squares));
  for (; i < width; ++i) powers += (float2)(1.0f, sums[i] - guess) * (sums[i] - guess);
  return corrected(guess, powers, width);
}

INLINE void write_singly(Chunk chunk, const float* sums, float mean, float scale, int i, int end) {
  for (; i < end; ++i) {
    const float value = (sums[i] - mean) * scale * load_one(chunk.gamma + i);
    store_one(chunk.out + i, HAS_BETA ? value + load_one(chunk.beta + i) : value);
    if (HAS_RESIDUAL) store_one(chunk.residual + i, sums[i]);
  }
}

// Whole cache lines go as vectors, one output after the other so that a streamed line fills at once.
INLINE void write(Chunk chunk, const float* sums, float mean, float scale) {
  write_singly(chunk, sums, mean, scale, 0, chunk.head);
  int line = chunk.head;
  for (; line + LINE <= chunk.width; line += LINE) {
    PREFETCH(chunk.x + chunk.width + line);
    PREFETCH(chunk.skip + chunk.width + line);
    Floats held[LINE / VECTOR];
#pragma unroll
    for (int i = 0; i < LINE / VECTOR; ++i) {
      const int at = line + i * VECTOR;
      held[i] = ((const UnalignedFloats*)(sums + at))->value;
      const Floats values = (held[i] - mean) * scale * load(chunk.gamma + at);
      PUT((global Pack*)(chunk.out + at), narrow(HAS_BETA ? values + load(chunk.beta + at) : values));
    }
#pragma unroll
    for (int i = 0; i < LINE / VECTOR; ++i)
      if (HAS_RESIDUAL) PUT((global Pack*)(chunk.residual + line) + i, narrow(held[i]));
  }
  write_singly(chunk, sums, mean, scale, line, chunk.width);
}

INLINE Chunk chunk_at(Chunk tensors, long row, long skip_rows, long column) {
  const long at = row * HIDDEN + column;
  const long skip_at = BROADCAST ? row % skip_rows * HIDDEN + column : at;
  const int width = MIN(CHUNK, HIDDEN - column);
  return (Chunk){tensors.x + at,       tensors.skip + skip_at, tensors.gamma + column,
                 tensors.beta + column, tensors.bias + column,  tensors.out + at,
                 tensors.residual + at, width,                  MIN(-at & (LINE - 1), width)};
}

kernel void skip_layernorm(
    global const Element* restrict x, global const Element* restrict skip,
    global const Element* restrict gamma, global const Element* restrict beta,
    global const Element* restrict bias, global Element* restrict out,
    global Element* restrict residual, global float* restrict mean, global float* restrict inv_std,
    long rows, long skip_rows, float epsilon) {
  const Chunk tensors = {x, skip, gamma, beta, bias, out, residual};
  float sums[CHUNK] __attribute__((aligned(LINE_BYTES)));
  const long first = get_global_id(0) * ROWS, end = MIN(first + ROWS, rows);
  for (long row = first; row < end; ++row) {
    Moments moments = {0.0f, 0.0f};
    for (long column = 0; column < HIDDEN; column += CHUNK) {
      const Chunk chunk = chunk_at(tensors, row, skip_rows, column);
      moments = merge(moments, measure(sums, chunk.width, add(chunk, sums)), column, chunk.width);
    }
    const float scale = 1.0f / sqrt(moments.squares / HIDDEN + epsilon);
    if (HAS_MEAN) mean[row] = moments.mean;
    if (HAS_INV_STD) inv_std[row] = scale;
    for (long column = 0; column < HIDDEN; column += CHUNK) {
      const Chunk chunk = chunk_at(tensors, row, skip_rows, column);
      if (CHUNKS > 1) add(chunk, sums);
      write(chunk, sums, moments.mean, scale);
    }
  }
  FENCE();
}
