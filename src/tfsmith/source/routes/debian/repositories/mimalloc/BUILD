genrule(
    name = "operators",
    outs = ["operators.cc"],
    cmd = "echo '#include <mimalloc-new-delete.h>' >$@",
)

# It replaces C++'s new and delete. malloc stays the system's, as a caller may free what it returns.
cc_library(
    name = "new_and_delete",
    srcs = [
        "operators.cc",
        "src/static.c",
    ],
    includes = ["include"],
    local_defines = ["MI_STATIC_LIB"],
    textual_hdrs = glob(["include/*.h", "src/*.c", "src/*.h"]),
    visibility = ["//visibility:public"],
    alwayslink = True,
)
