load("@tfsmith//:tool.bzl", "tool")

tool(
    name = "nasm",
    program = "prefix/bin/nasm",
    visibility = ["//visibility:public"],
)
