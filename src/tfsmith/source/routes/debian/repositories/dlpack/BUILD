cc_library(
    name = "dlpack",
    hdrs = ["include/dlpack/dlpack.h"],
    visibility = ["//visibility:public"],
)
