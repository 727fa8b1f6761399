# Times sdcMicro's SUDA on a CSV of codes, and prints the seconds and the scores as JSON.
suppressMessages(library(sdcMicro))

table <- read.csv(commandArgs(trailingOnly = TRUE)[1])
seconds <- Inf
for (run in 1:2) seconds <- min(seconds, system.time(found <- suda2(table))[["elapsed"]])
cat(sprintf("[%g, [%s]]\n", seconds, paste(sprintf("%.0f", found$score), collapse = ",")))
