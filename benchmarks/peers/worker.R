# The R side of `runner`. A tool's task is function(problem, ...), and returns
# list(lambdas, coefficients): an array of class x (intercept, then columns) x lambda, or a matrix without class.
suppressMessages(library(Matrix))
job <- jsonlite::fromJSON(commandArgs(trailingOnly = TRUE))

load_problem <- function(folder) {
  problem <- jsonlite::fromJSON(file.path(folder, "index.json"))
  for (name in setdiff(names(problem$shapes), "codes")) {
    shape <- problem$shapes[[name]]
    values <- readBin(file.path(folder, name), "double", prod(shape))
    if (length(shape) > 1) dim(values) <- shape
    problem[[name]] <- values
  }
  if (is.null(problem$design)) {
    problem$design <- with(problem, sparseMatrix(indices, p = indptr, x = data, dims = shape, index1 = FALSE))
    problem[c("indices", "indptr", "data")] <- NULL
  }
  problem
}

problem <- load_problem(job$folder)
doMC::registerDoMC(job$cores)
suppressMessages(source(job$script))
solve_task <- function(task, problem) suppressWarnings(do.call(task, c(list(quote(problem)), job$options)))

# A short path warms up CV too, for a tenth of the wait.
warm_up <- if (job$task == "cv" && exists("path")) "path" else job$task
invisible(solve_task(warm_up, modifyList(problem, list(lambdas = head(problem$lambdas, 3)))))
invisible(gc())
cat("ready\n")
input <- file("stdin", "r")
while (length(readLines(input, 1))) {
  start <- Sys.time()
  solution <- solve_task(job$task, problem)
  cat(sprintf("%.6f\n", as.numeric(Sys.time() - start, units = "secs")))
}
sizes <- c(length(solution$lambdas), ncol(problem$design) + 1)
writeBin(c(sizes, solution$lambdas, as.vector(solution$coefficients)), file.path(job$folder, "solution"))
