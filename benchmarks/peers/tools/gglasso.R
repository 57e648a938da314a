library(gglasso)

# gglasso neither scales columns nor takes 0 and 1 for classes.
call_with <- function(fitter, problem, ...) {
  logistic <- problem$family$name == "binomial"
  groups <- problem$method$groups
  fitter(problem$scaled, if (logistic) 2 * problem$y - 1 else problem$y,
    group = rep(seq_along(groups), lengths(groups)), loss = if (logistic) "logit" else "ls",
    lambda = problem$lambdas, ...
  )
}

standardized <- function(problem) {
  problem$means <- colMeans(problem$design)
  centred <- t(problem$design) - problem$means
  problem$scales <- sqrt(rowMeans(centred^2))
  problem$scaled <- t(centred / problem$scales)
  problem
}

solution_of <- function(problem, lambdas, coefficients) {
  slopes <- coefficients[-1, , drop = FALSE] / problem$scales
  list(lambdas = lambdas, coefficients = rbind(coefficients[1, ] - colSums(slopes * problem$means), slopes))
}

path <- function(problem) {
  problem <- standardized(problem)
  fit <- call_with(gglasso, problem)
  solution_of(problem, fit$lambda, coef(fit))
}

cv <- function(problem) {
  problem <- standardized(problem)
  measure <- if (problem$family$name == "binomial") "loss" else "L2"
  fit <- call_with(cv.gglasso, problem, foldid = problem$folds, pred.loss = measure)
  solution_of(problem, fit$lambda.1se, coef(fit, s = "lambda.1se"))
}
