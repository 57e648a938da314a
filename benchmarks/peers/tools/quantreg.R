library(quantreg)

# Its interior-point lasso at each lambda, which weighs the pinball loss's sum against half the penalty.
path <- function(problem) {
  n <- length(problem$y)
  means <- colMeans(problem$design)
  centred <- sweep(problem$design, 2, means)
  scales <- sqrt(colMeans(centred^2))
  x <- cbind(1, sweep(centred, 2, scales, "/"))
  tau <- if (is.null(problem$method$quantile)) 0.5 else problem$method$quantile
  coefficients <- sapply(problem$lambdas, function(lambda) {
    b <- rq.fit.lasso(x, problem$y, tau, c(0, rep(n * lambda, length(means))))$coefficients
    slopes <- b[-1] / scales
    c(b[1] - sum(slopes * means), slopes)
  })
  list(lambdas = problem$lambdas, coefficients = coefficients)
}
