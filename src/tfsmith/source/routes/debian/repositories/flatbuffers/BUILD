load("@tfsmith//:tool.bzl", "tool")

package(default_visibility = ["//visibility:public"])

tool(
    name = "flatc",
    data = [
        "prefix/lib/libgcc_s.so.1",
        "prefix/lib/libstdc++.so.6",
    ],
    program = "prefix/bin/flatc",
)

cc_library(
    name = "runtime_cc",
    hdrs = glob(["prefix/include/flatbuffers/**"]),
    strip_include_prefix = "prefix/include",
)

config_setting(
    name = "for_aarch64",
    values = {"cpu": "aarch64"},
)

cc_library(
    name = "flatbuffers",
    srcs = select({
        ":for_aarch64": ["classic_locale.cc"],
        "//conditions:default": ["prefix/lib/libflatbuffers.a"],
    }),
    deps = [":runtime_cc"],
)

# The Python package is in the build's environment.
py_library(name = "runtime_py")
