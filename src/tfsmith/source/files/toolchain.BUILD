# A provisioned {{ family }}, named by paths relative to the execution root.
load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")

package(default_visibility = ["//visibility:public"])

CPU = "{{ 'k8' if machine == 'x86_64' else machine }}"

TRIPLE = "{{ machine }}-conda-linux-gnu"

TOOL = "prefix/bin/%s-" % TRIPLE

{% if family == 'gcc' %}
DRIVER = TOOL + "gcc"

BOTH_FLAGS = []

COMPILE_FLAGS = ["-fno-canonical-system-headers"]

LINK_FLAGS = ["-specs=external/{{ repository }}/specs"]

# All that a compile reads, so that a remote worker needs no compiler. The linker is left out:
# conda writes its own folder into it, which would give each user other keys.
FILES = [DRIVER, TOOL + "ar", "specs"] + glob([
    "prefix/%s/bin/as" % TRIPLE,
    "prefix/%s/include/**" % TRIPLE,
    "prefix/%s/sysroot/usr/include/**" % TRIPLE,
    "prefix/lib/gcc/%s/*/include*/**" % TRIPLE,
    "prefix/lib/libzstd.so.1",
    "prefix/libexec/gcc/%s/*/cc1" % TRIPLE,
    "prefix/libexec/gcc/%s/*/cc1plus" % TRIPLE,
], allow_empty = True)
{% else %}
DRIVER = "{{ 'clang' if quick else 'prefix/bin/clang' }}"

# conda's own settings would give both by their whole paths.
BOTH_FLAGS = [
    "--sysroot=external/{{ repository }}/prefix/%s/sysroot" % TRIPLE,
    "--gcc-toolchain=external/{{ repository }}/prefix",
]

{% if quick %}
# Hot loops are unrolled in the source. Unrolling all the others makes a kernel a third larger, and
# its compile a fifth longer.
COMPILE_FLAGS = ["-mllvm", "-unroll-runtime=false", "-mllvm", "-unroll-allow-partial=false"]

# The tree's version scripts name symbols that some libraries lack.
LINK_FLAGS = ["-fuse-ld=lld", "-Wl,--undefined-version"]

FILES = [DRIVER, "prefix/bin/clang", TOOL + "ar"]
{% else %}
COMPILE_FLAGS = []

LINK_FLAGS = []

FILES = [DRIVER, TOOL + "ar"]
{% endif %}
{% endif %}

# These are inputs of each action, so another compiler gives another key.
filegroup(
    name = "files",
    srcs = FILES,
)

filegroup(name = "empty")

cc_library(name = "malloc")

cc_toolchain_suite(
    name = "toolchain",
    toolchains = {key: ":cc-compiler-" + CPU for key in [CPU, CPU + "|{{ family }}"]},
)

cc_toolchain(
    name = "cc-compiler-" + CPU,
    all_files = ":files",
    ar_files = ":files",
    as_files = ":files",
    compiler_files = ":files",
    dwp_files = ":empty",
    linker_files = ":files",
    objcopy_files = ":empty",
    strip_files = ":empty",
    supports_param_files = 1,
    toolchain_config = ":config",
)

cc_toolchain_config(
    name = "config",
    abi_libc_version = "local",
    abi_version = "local",
    compile_flags = ["-fstack-protector", "-fno-omit-frame-pointer"] + BOTH_FLAGS,
    compiler = "{{ family }}",
    cpu = CPU,
    cxx_builtin_include_directories = ["%crosstool_top%/prefix"],
    dbg_compile_flags = ["-g"],
    host_system_name = "local",
    link_flags = ["-Wl,-no-as-needed", "-Wl,-z,relro,-z,now", "-no-canonical-prefixes"] +
                 BOTH_FLAGS + LINK_FLAGS,
    # This C library keeps clocks, threads and dlopen in libraries of their own.
    link_libs = ["{{ runtime }}", "-lm", "-lrt", "-ldl", "-pthread"],
    opt_compile_flags = ["-g0", "-O2", "-DNDEBUG", "-ffunction-sections", "-fdata-sections"],
    opt_link_flags = ["-Wl,--gc-sections"],
{% if quick %}
    supports_start_end_lib = True,
{% endif %}
    target_libc = "local",
    target_system_name = "local",
    tool_paths = {
        name: DRIVER if name == "gcc" else TOOL + name
        for name in "ar cpp dwp gcc gcov ld llvm-cov nm objcopy objdump strip".split(" ")
    },
    toolchain_identifier = "conda-forge",
    unfiltered_compile_flags = COMPILE_FLAGS + [
        "-no-canonical-prefixes",
        "-Wno-builtin-macro-redefined",
    ] + ['-D__%s__="redacted"' % name for name in ["DATE", "TIME", "TIMESTAMP"]],
)
