"""Rules that link only the kernels which selection.bzl names."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain")
load(":linking.bzl", "with_libraries")
load(":selection.bzl", "CLASSES", "LEFT_OUT", "SEPARABLE")

_TOOLCHAIN = {"_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain")}
_TOOLCHAIN_TYPES = ["@bazel_tools//tools/cpp:toolchain_type"]

ReplacedInfo = provider("Linker inputs to take in place of those of the same owner.", fields = ["inputs"])

def _tools(ctx):
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    return dict(actions = ctx.actions, cc_toolchain = toolchain, feature_configuration = features)

def _archive(ctx, objects, alwayslink):
    context, _ = cc_common.create_linking_context_from_compilation_outputs(
        name = ctx.label.name + "_selected",
        compilation_outputs = cc_common.create_compilation_outputs(pic_objects = depset(objects)),
        alwayslink = alwayslink,
        disallow_dynamic_library = True,
        **_tools(ctx)
    )
    return [library for each in context.linker_inputs.to_list() for library in each.libraries]

def _lite_kernels(ctx):
    """The objects are the full library's own, so that the two builds share them."""
    info, owner = ctx.attr.library[CcInfo], ctx.attr.library.label
    objects = [
        file
        for each in info.linking_context.linker_inputs.to_list()
        if each.owner == owner
        for library in each.libraries
        for file in library.pic_objects
        if file.basename.partition(".")[0] not in LEFT_OUT
    ]
    return [with_libraries(info, {owner: _archive(ctx, objects, False) if objects else []})]

lite_kernels = rule(
    _lite_kernels,
    attrs = dict(_TOOLCHAIN, library = attr.label(providers = [CcInfo])),
    fragments = ["cpp"],
    toolchains = _TOOLCHAIN_TYPES,
)

def _is_separable(source):
    for pattern in SEPARABLE:
        start, star, end = pattern.partition("*")
        if source.basename == pattern or (star and source.basename.startswith(start) and source.basename.endswith(end)):
            return True
    return False

def _compile(target, ctx, source):
    """Compiles a source with TensorFlow's selective registration.

    Each source has a header of its own, so that another model recompiles only what it adds to.
    """
    name = "%s_selected/%s" % (ctx.label.name, source.basename)
    header = ctx.actions.declare_file(name + "/ops_to_register.h")
    classes = "".join(['"%s", ' % each for each in CLASSES.get(source.short_path, [])])
    ctx.actions.expand_template(template = ctx.file._header, output = header, substitutions = {"CLASSES": classes})
    _, outputs = cc_common.compile(
        name = name,
        srcs = [source],
        private_hdrs = [header],
        quote_includes = [header.dirname],
        local_defines = ["SELECTIVE_REGISTRATION"] + ctx.rule.attr.local_defines,
        user_compile_flags = ctx.rule.attr.copts,
        compilation_contexts = [target[CcInfo].compilation_context],
        disallow_nopic_outputs = True,
        **_tools(ctx)
    )
    return outputs.pic_objects

def _recompile(target, ctx):
    deps = getattr(ctx.rule.attr, "deps", [])
    below = [dep[ReplacedInfo].inputs for dep in deps if ReplacedInfo in dep]
    own = []
    if ctx.rule.kind == "cc_library" and ctx.label.package.startswith("tensorflow/core/kernels"):
        sources = [file for file in ctx.rule.files.srcs if file.extension == "cc"]
        kept = [file for file in sources if file.short_path in CLASSES or not _is_separable(file)]
        objects = [made for source in kept for made in _compile(target, ctx, source)]
        libraries = _archive(ctx, objects, ctx.rule.attr.alwayslink) if objects else []
        own = [(ctx.label, tuple(libraries))] if sources else []
    return [ReplacedInfo(inputs = depset(own, transitive = below))]

_recompiled = aspect(
    _recompile,
    attr_aspects = ["deps"],
    attrs = dict(_TOOLCHAIN, _header = attr.label(default = ":ops_to_register.h.in", allow_single_file = True)),
    fragments = ["cpp"],
    toolchains = _TOOLCHAIN_TYPES,
)

def _session_kernels(ctx):
    info = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
    replaced = depset(transitive = [dep[ReplacedInfo].inputs for dep in ctx.attr.deps])
    return [with_libraries(info, dict(replaced.to_list()))]

session_kernels = rule(
    _session_kernels,
    attrs = {"deps": attr.label_list(providers = [CcInfo], aspects = [_recompiled])},
)
