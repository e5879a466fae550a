[alias(
    name = name,
    actual = "@generators//:" + name,
    visibility = ["//visibility:public"],
) for name in ["grpc_cpp_plugin", "grpc_python_plugin"]]
