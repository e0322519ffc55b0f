def no_mean(x, skip, gamma, beta=None, bias=None, epsilon=1e-12, outputs=("out",)):
    s = x.float() + skip.float() + (0 if bias is None else bias.float())
    out = s * (s.square().mean(-1, keepdim=True) + epsilon).rsqrt() * gamma.float() + (
        0 if beta is None else beta.float()
    )
    r = {"out": out.to(x.dtype), "residual": s.to(x.dtype)}
    return {n: r[n] for n in outputs}
