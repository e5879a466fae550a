package(default_visibility = ["//visibility:public"])

# With its libraries, so that it also runs on a remote worker.
sh_binary(
    name = "flatc",
    srcs = ["flatc.sh"],
    data = [
        "prefix/bin/flatc",
        "prefix/lib/libgcc_s.so.1",
        "prefix/lib/libstdc++.so.6",
    ],
)

cc_library(
    name = "runtime_cc",
    hdrs = glob(["prefix/include/flatbuffers/**"]),
    strip_include_prefix = "prefix/include",
)

cc_library(
    name = "flatbuffers",
    srcs = ["prefix/lib/libflatbuffers.a"],
    deps = [":runtime_cc"],
)
