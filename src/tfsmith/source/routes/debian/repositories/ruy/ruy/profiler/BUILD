[alias(
    name = name,
    actual = "//:all",
    visibility = ["//visibility:public"],
) for name in ["instrumentation", "profiler"]]
