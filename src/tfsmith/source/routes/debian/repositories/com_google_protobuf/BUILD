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
    hdrs = glob(
        ["src/google/protobuf/**/*." + suffix for suffix in ["h", "inc"]],
        exclude = ["src/google/protobuf/compiler/*/**"],
    ),
    includes = ["src"],
)

# The runtime is compiled, so that a result holds its own copy and needs no libprotobuf.so.
cc_library(
    name = "protobuf",
    srcs = glob(
        ["src/google/protobuf/%s*.cc" % folder for folder in ["", "io/", "stubs/", "util/**/"]],
        exclude = ["**/*test*", "**/*mock*"],
    ) + [
        "src/google/protobuf/compiler/importer.cc",
        "src/google/protobuf/compiler/parser.cc",
        "src/google/protobuf/stubs/bytestream.cc",  # its name holds "test"
    ],
    copts = ["-DHAVE_ZLIB"],
    linkopts = ["-pthread"],
    deps = [
        ":protobuf_headers",
        "@zlib",
    ],
)

cc_library(
    name = "cc_wkt_protos",
    deps = [":protobuf"],
)

# protoc finds the well-known types beside itself, so this adds nothing to its command line.
[proto_gen(
    name = name,
    protoc = ":protoc",
) for name in ["cc_wkt_protos_genproto", "protobuf_python_genproto", "well_known_types_py_pb2_genproto"]]

# gRPC's rule takes a proto_library, and every one of TensorFlow's depends on these.
[proto_library(name = name + "_proto") for name in [
    "any",
    "api",
    "compiler_plugin",
    "descriptor",
    "duration",
    "empty",
    "field_mask",
    "source_context",
    "struct",
    "timestamp",
    "type",
    "wrappers",
]]

# The Python package is in the build's environment.
py_library(name = "protobuf_python")
