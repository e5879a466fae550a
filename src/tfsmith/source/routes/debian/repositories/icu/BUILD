# ICU's common library, for the kernels that decode text, change its case or name its script.
package(default_visibility = ["//visibility:public"])

cc_library(
    name = "headers",
    hdrs = glob(["common/unicode/*.h"]),
    defines = ["U_STATIC_IMPLEMENTATION"],
    includes = ["common"],
)

cc_library(
    name = "common",
    srcs = glob(
        [
            "common/*.cpp",
            "common/*.h",
            "stubdata/*.cpp",
            "stubdata/*.h",
        ],
        exclude = ["common/udata.cpp"],
    ) + ["tfsmith/udata.cpp"],
    local_defines = ["U_COMMON_IMPLEMENTATION"],
    textual_hdrs = ["common/udata.cpp"],
    deps = [":headers"],
)
