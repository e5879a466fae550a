# Written by `tfsmith overlay`. To change it, run that again.

cc_library(
    name = "ops",
    srcs = [
        "src/zero_out.cc",
    ],
    deps = [
        "@org_tensorflow//tensorflow/core:framework",
    ],
    # Nothing calls an op, so the linker would otherwise drop its registration.
    alwayslink = 1,
    linkstatic = 1,
    visibility = ["//visibility:public"],
)
