# The equivalent of worker.py for an R that rpy2 cannot load. Its argument is the path of answer.R.
# local() would add a frame for the global environment, and change a script's sys.nframe().
invisible((function() {
  handle_request <- source(commandArgs(trailingOnly = TRUE))$value
  requests <- file("stdin", "r")
  while (length(line_count <- readLines(requests, 1))) {
    lines <- readLines(requests, as.integer(line_count), encoding = "UTF-8")
    writeLines(handle_request(lines), useBytes = TRUE)
    flush(stdout())
  }
})())
