# Times confint, drop1 and MuMIn::dredge. inference.py calls it with: table, formula, family, seconds to spend.
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1], stringsAsFactors = TRUE)
formula <- as.formula(arguments[2])
family <- switch(arguments[3], binomial = binomial(), poisson = poisson(), gamma = Gamma("log"))
fit <- glm(formula, family, table, na.action = na.fail)
invisible(suppressMessages(loadNamespace("MuMIn")))

tasks <- list(
  confint = function() confint(fit)[2, 1],
  anova = function() drop1(fit, test = "LRT")[2, 4],
  all_subsets = function() nrow(MuMIn::dredge(fit))
)
for (name in names(tasks)) {
  times <- c()
  while (sum(times) < as.numeric(arguments[4])) {
    start <- Sys.time()
    answer <- suppressMessages(tasks[[name]]())
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  cat(name, min(times), format(answer, digits = 10), "\n")
}
