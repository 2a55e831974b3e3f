"""Embed R through rpy2, and answer each request: a line count, then that many lines of R code.

This runs as a script in its own process, because rpy2 cannot load some builds of R after NumPy
has loaded another copy of the C++ library. Its arguments are R's start-up options, followed by
the path of answer.R.
"""

import os
import sys
from itertools import islice
from pathlib import Path


def main() -> None:
    # Separate the protocol from the stdin and stdout that R code uses.
    requests = os.fdopen(os.dup(0), encoding="utf-8")
    responses = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    from rpy2 import rinterface

    *startup_options, handler_path = sys.argv[1:]
    rinterface.embedded.set_initoptions(("R", "--no-echo", "--no-restore", *startup_options))
    rinterface.initr(interactive=False)
    handle_request = rinterface.evalr(Path(handler_path).read_text("utf-8"))
    for line_count in requests:
        code = "".join(islice(requests, int(line_count)))
        print(handle_request(rinterface.StrSexpVector([code]))[0], file=responses)


if __name__ == "__main__":
    main()
