# No registry has this caster. The module that a wheel keeps passes its messages as bytes.
cc_library(
    name = "native_proto_caster",
    hdrs = ["native_proto_caster.h"],
    visibility = ["//visibility:public"],
)
