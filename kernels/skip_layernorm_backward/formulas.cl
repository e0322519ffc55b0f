// The backward pass of one row, for both shapes. problem.py has the formulas.

// What the elements of a row have in common.
typedef struct {
  float mean, error, scale;
  float offset, slope;  // the means of weighted, and of weighted * normal
} Row;

// `sums` are those of distance = residual - mean, of weighted, and of their product.
#define ROW_FROM(sums, mean, scale)                                  \
  ((Row){mean, sums.x * (1.0f / HIDDEN), scale, sums.y * (1.0f / HIDDEN), \
         (sums.z - sums.x * (1.0f / HIDDEN) * sums.y) * scale * (1.0f / HIDDEN)})

// These are macros so that they take floats and vectors alike.
#define NORMAL(row, saved) (((saved) - row.mean - row.error) * row.scale)
// With one column it is zero, but a fused multiply-add would leave a rounding error.
#define GRADIENT(row, weighted, normal) \
  (((weighted) - row.offset - (normal) * row.slope) * (HIDDEN == 1 ? 0.0f : row.scale))

// A part's column sums are three rows of floats: for grad_gamma, grad_beta and grad_bias.
#define IS_WANTED(sum) ((sum) == 0 ? HAS_GRAD_GAMMA : (sum) == 1 ? HAS_GRAD_BETA : HAS_GRAD_BIAS)
#define FOR_WANTED _Pragma("unroll") for (int sum = 0; sum < 3; ++sum) if (IS_WANTED(sum))
#define TARGET(sum) ((sum) == 0 ? grad_gamma : (sum) == 1 ? grad_beta : grad_bias)
