[alias(
    name = name,
    actual = "//:all",
    visibility = ["//visibility:public"],
) for name in ["context", "denormal", "matrix", "mul_params", "path", "reference_mul", "ruy", "thread_pool"]]
