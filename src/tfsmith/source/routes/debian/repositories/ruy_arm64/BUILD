filegroup(
    name = "archives",
    srcs = glob(["lib/aarch64-linux-gnu/*.a"]),
    visibility = ["//visibility:public"],
)
