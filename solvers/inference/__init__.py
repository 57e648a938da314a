"""How far to trust a fit: diagnostics, posteriors, bias and variance, stability, and valid intervals."""
