# Cython itself is in the build's environment, whose Python is on the actions' PATH.
genrule(
    name = "cython_binary",
    outs = ["cython"],
    cmd = """printf '#!/bin/sh\\nexec python -m cython "$$@"\\n' >$@""",
    executable = True,
    visibility = ["//visibility:public"],
)
