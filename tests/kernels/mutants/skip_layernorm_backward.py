"""Skip-layernorms that are right going forward. Each loses one path of the gradient."""


def _cut(tensor):
    """The same values, with a gradient of zero."""
    return tensor.detach() + 0 * tensor


def _but(variance=lambda tensor: tensor, residual=lambda tensor: tensor):
    def function(x, skip, gamma, outputs, epsilon, beta=None, bias=None):
        beta, bias = (0 if vector is None else vector.float() for vector in (beta, bias))
        sums = x.float() + skip.float() + bias
        distance = sums - sums.mean(-1, keepdim=True)
        inv_std = (variance((distance**2).mean(-1, keepdim=True)) + epsilon).rsqrt()
        results = {"out": distance * inv_std * gamma.float() + beta, "residual": residual(sums)}
        return {name: results[name].to(x.dtype) for name in outputs}

    return function


right = _but()

constant_variance = _but(variance=_cut)
no_gradient_from_the_residual = _but(residual=_cut)
