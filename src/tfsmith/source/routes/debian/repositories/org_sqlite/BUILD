# Debian's source has no amalgamation, so this generates the parser and the tables itself.
[cc_binary(
    name = name,
    srcs = ["tool/%s.c" % name],
) for name in ["lemon", "mkkeywordhash", "mksourceid"]]

genrule(
    name = "generated",
    srcs = glob([
        "ext/**/*.h",
        "tool/*.tcl",
    ]) + [
        "VERSION",
        "manifest",
        "manifest.uuid",
        "src/parse.y",
        "src/sqlite.h.in",
        "src/vdbe.c",
        "tool/lempar.c",
    ],
    outs = [
        "keywordhash.h",
        "opcodes.c",
        "opcodes.h",
        "parse.c",
        "parse.h",
        "sqlite3.h",
    ],
    cmd = """
        root=$$PWD top=$$PWD/external/org_sqlite tclsh=$$PWD/$(location @generators//:tclsh)
        cd $(RULEDIR)
        $$root/$(location :mkkeywordhash) >keywordhash.h
        $$root/$(location :lemon) -q -l -d. -T$$top/tool/lempar.c $$top/src/parse.y
        cat parse.h $$top/src/vdbe.c | $$tclsh $$top/tool/mkopcodeh.tcl >opcodes.h
        $$tclsh $$top/tool/mkopcodec.tcl opcodes.h >opcodes.c
        ln -sf $$root/$(location :mksourceid) mksourceid
        $$tclsh $$top/tool/mksqlite3h.tcl $$top >sqlite3.h
        rm mksourceid
    """,
    tools = [
        ":lemon",
        ":mkkeywordhash",
        ":mksourceid",
        "@generators//:tclsh",
    ],
)

genrule(
    name = "extension_header",
    srcs = ["src/sqlite3ext.h"],
    outs = ["sqlite3ext.h"],
    cmd = "cp $< $@",
)

cc_library(
    name = "org_sqlite",
    srcs = glob(
        ["src/*.c", "src/*.h"],
        exclude = ["src/test*", "src/tclsqlite.*"],
    ) + [":generated"],
    hdrs = ["sqlite3.h", "sqlite3ext.h"],
    copts = ["-Os", "-Iexternal/org_sqlite/src"],
    defines = ["SQLITE_OMIT_DEPRECATED"],
    linkopts = ["-ldl", "-pthread"],
    local_defines = ["SQLITE_CORE"] + ["HAVE_%s=1" % name for name in [
        "FDATASYNC",
        "GMTIME_R",
        "LOCALTIME_R",
        "STDINT_H",
        "USLEEP",
    ]],
    visibility = ["//visibility:public"],
)
