cc_library(
    name = "float8",
    hdrs = ["include/float8.h"],
    includes = ["."],
    visibility = ["//visibility:public"],
    deps = ["@org_tensorflow//third_party/eigen3"],
)

# The Python package is in the build's environment.
py_library(
    name = "ml_dtypes",
    visibility = ["//visibility:public"],
)

exports_files(["LICENSE"])
