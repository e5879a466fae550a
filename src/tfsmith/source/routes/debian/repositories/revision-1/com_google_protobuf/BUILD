load("@tfsmith//:tool.bzl", "tool")
load(":protobuf.bzl", "proto_gen")

package(default_visibility = ["//visibility:public"])

tool(
    name = "protoc",
    data = [
        "prefix/lib/libgcc_s.so.1",
        "prefix/lib/libprotobuf.so.32",
        "prefix/lib/libprotoc.so.32",
        "prefix/lib/libstdc++.so.6",
        "prefix/lib/libz.so.1",
    ] + glob(["prefix/include/google/protobuf/**/*.proto"]),
    program = "prefix/bin/protoc",
)

cc_library(
    name = "protobuf_headers",
    hdrs = glob(["prefix/include/google/protobuf/**"]),
    includes = ["prefix/include"],
)

cc_library(
    name = "protobuf",
    srcs = [
        "prefix/lib/libprotobuf.so.32",
        "prefix/lib/libz.so.1",
    ],
    deps = [":protobuf_headers"],
)

cc_library(
    name = "cc_wkt_protos",
    deps = [":protobuf"],
)

# protoc finds the well-known types beside itself, so this adds nothing to its command line.

[proto_gen(
    name = name,
    protoc = ":protoc",
) for name in ["cc_wkt_protos_genproto", "protobuf_python_genproto"]]
