# The code generators that only a whole TensorFlow needs.
load("@tfsmith//:tool.bzl", "tool")

package(default_visibility = ["//visibility:public"])

[tool(
    name = name,
    data = ["prefix/lib/" + library for library in [
        "libgcc_s.so.1",
        "libgrpc_plugin_support.so.1.51",
        "libprotobuf.so.32",
        "libprotoc.so.32",
        "libstdc++.so.6",
        "libz.so.1",
    ]],
    program = "prefix/bin/" + name,
) for name in ["grpc_cpp_plugin", "grpc_python_plugin"]]

tool(
    name = "tclsh",
    program = "prefix/bin/tclsh",
)
