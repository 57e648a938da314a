library(glmnet)
glmnet.control(fdev = 0, devmax = 1) # solve every lambda

# The worker warms up on this.
path <- function(problem, ...) {
  glmnet(problem$design, problem$y, family = problem$family$name, lambda = problem$lambdas, relax = TRUE)
}

cv <- function(problem, ...) {
  fit <- cv.glmnet(problem$design, problem$y,
    family = problem$family$name, lambda = problem$lambdas, foldid = problem$folds, parallel = TRUE, relax = TRUE
  )
  chosen <- coef(fit, s = "lambda.1se", gamma = "gamma.1se")
  list(lambdas = fit$relaxed$lambda.1se, coefficients = as.matrix(chosen))
}
