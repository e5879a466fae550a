config_setting(
    name = "for_aarch64",
    values = {"cpu": "aarch64"},
)

cc_library(
    name = "strtol",
    srcs = ["strtol.c"],
    linkstatic = True,
    alwayslink = True,
)

# The archives refer to each other, so each is linked whole.
cc_library(
    name = "all",
    srcs = select({
        ":for_aarch64": ["@ruy_arm64//:archives"],
        "//conditions:default": glob(["lib/x86_64-linux-gnu/*.a"]),
    }),
    hdrs = glob(["include/ruy/**"]),
    linkopts = ["-pthread"],
    strip_include_prefix = "include",
    visibility = ["//:__subpackages__"],
    deps = [
        ":strtol",
        "@cpuinfo",
    ],
    alwayslink = True,
)
