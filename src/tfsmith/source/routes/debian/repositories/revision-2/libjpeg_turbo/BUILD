# The portable C code alone: its SIMD code needs an assembler that is not among the inputs.
INCLUDED = ["jccolext.c", "jdcol565.c", "jdcolext.c", "jdmrg565.c", "jdmrgext.c", "jstdhuff.c"]

PROGRAMS = ["jcstest.c", "jpegtran.c", "jdatadst-tj.c", "jdatasrc-tj.c"]

cc_library(
    name = "jpeg",
    srcs = glob(["j*.c"], exclude = INCLUDED + PROGRAMS),
    hdrs = glob(["j*.h"]),
    includes = ["."],
    textual_hdrs = INCLUDED,
    visibility = ["//visibility:public"],
)
