# Times emmeans and marginaleffects. effects.py calls it with: table, formula, seconds to spend.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages({ library(emmeans); library(marginaleffects) })
table <- read.csv(arguments[1], stringsAsFactors = TRUE)
fit <- glm(as.formula(arguments[2]), binomial, table)

tasks <- list(
  means = function() summary(emmeans(fit, "g", type = "response"))$SE[1],
  pairs = function() summary(pairs(emmeans(fit, "g", type = "response")), infer = TRUE)$SE[1],
  control = function() summary(contrast(emmeans(fit, "g", type = "response"), "trt.vs.ctrl1", adjust = "mvt"), infer = TRUE)$SE[1],
  slopes = function() summary(emtrends(fit, "g", var = "x1"))$SE[1],
  standardized = function() avg_predictions(fit, variables = "g", type = "response")$std.error[1],
  differences = function() avg_comparisons(fit, variables = "g")$std.error[1],
  marginal = function() with(avg_slopes(fit), std.error[term == "x1"]),
  estimate = function() hypotheses(fit, "x1 / x2 = 0")$std.error[1]
)
for (name in names(tasks)) {
  times <- c()
  while (sum(times) < as.numeric(arguments[3]) || length(times) < 2) {
    start <- Sys.time()
    answer <- suppressWarnings(suppressMessages(tasks[[name]]()))
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  cat(name, min(times), format(answer, digits = 10), "\n")
}
