# Times sdcMicro's MDAV on a CSV of numbers, and prints the seconds and its SSE/SST as JSON.
suppressMessages(library(sdcMicro))

arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1])
timed <- system.time(found <- microaggregation(table, method = "mdav", aggr = as.integer(arguments[2])))
errors <- sweep(as.matrix(table - found$mx), 2, sapply(table, sd), "/")
cat(sprintf("[%g, %g]\n", timed[["elapsed"]], sum(errors^2) / sum(scale(table)^2)))
