"""The Bayesian reading of least squares: ridge is a Gaussian prior, and the lasso a Laplace one."""
