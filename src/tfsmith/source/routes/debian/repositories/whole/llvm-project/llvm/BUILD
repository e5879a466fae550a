cc_library(
    name = "Support",
    hdrs = ["include/llvm/Support/Casting.h"],
    includes = ["include"],
    visibility = ["//visibility:public"],
)
