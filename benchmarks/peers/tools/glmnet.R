library(glmnet)
glmnet.control(fdev = 0, devmax = 1) # solve every lambda

tweedie <- function(power) {
  family <- poisson()
  family$family <- "tweedie"
  family$variance <- function(mu) mu^power
  family$dev.resids <- function(y, mu, wt) {
    a <- 1 - power
    2 * wt * (y^(a + 1) / (a * (a + 1)) - y * mu^a / a + mu^(a + 1) / (a + 1))
  }
  family$aic <- function(...) NA
  family
}

call_with <- function(fitter, problem, ...) {
  family <- switch(problem$family$name,
    gamma = Gamma("log"),
    tweedie = tweedie(problem$family$power),
    problem$family$name
  )
  bounds <- if (is.null(problem$bounds)) c(-Inf, Inf) else problem$bounds
  fitter(problem$design, problem$y,
    family = family, weights = problem$weights, offset = problem$offset, alpha = problem$l1_ratio,
    lambda = problem$lambdas, lower.limits = bounds[1], upper.limits = bounds[2], ...
  )
}

solution_of <- function(lambdas, coefficients) {
  by_class <- lapply(if (is.list(coefficients)) coefficients else list(coefficients), as.vector)
  list(lambdas = lambdas, coefficients = do.call(rbind, by_class))
}

path <- function(problem, ...) {
  fit <- call_with(glmnet, problem, ...)
  solution_of(fit$lambda, coef(fit))
}

cv <- function(problem, ...) {
  fit <- call_with(cv.glmnet, problem, foldid = problem$folds, parallel = TRUE, ...)
  solution_of(fit$lambda.1se, coef(fit, s = "lambda.1se"))
}
