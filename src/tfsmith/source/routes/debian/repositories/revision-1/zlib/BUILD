cc_library(
    name = "zlib",
    srcs = ["prefix/lib/libz.a"],
    hdrs = glob(["prefix/include/z*.h"]),
    strip_include_prefix = "prefix/include",
    visibility = ["//visibility:public"],
)
