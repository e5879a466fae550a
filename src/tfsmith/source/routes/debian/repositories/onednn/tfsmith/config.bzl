"""Writes the headers that oneDNN's CMake would."""

def configure(name, defined, enabled, version):
    """`defined` gives macros their values. Of the switches, those in `enabled` are on."""
    edits = {
        "dnnl_config.h": ["s/^#cmakedefine %s .*/#define %s %s/" % (macro, macro, value) for macro, value in defined.items()] +
                         ["s/^#cmakedefine01 %s$$/#define %s 1/" % (switch, switch) for switch in enabled] +
                         ["s/^#cmakedefine01 (.*)/#define \\1 0/", "/^#cmakedefine /d"],
        "dnnl_version.h": ["s/@DNNL_VERSION_%s@/%s/" % pair for pair in zip(["MAJOR", "MINOR", "PATCH"], version)],
        "dnnl_version_hash.h": ["s/@DNNL_VERSION_HASH@/unknown/"],
    }
    for header, commands in edits.items():
        native.genrule(
            name = header.replace(".", "_"),
            srcs = ["include/oneapi/dnnl/%s.in" % header],
            outs = ["include/oneapi/dnnl/" + header],
            cmd = "sed -E '%s' $< >$@" % "; ".join(commands),
        )
    native.filegroup(name = name, srcs = ["include/oneapi/dnnl/" + header for header in edits])
