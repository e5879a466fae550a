"""Changes which objects a library is linked from."""

def with_libraries(info, libraries_of):
    """Returns `info` with other libraries for some owners. Bazel builds only what is linked."""
    inputs = [
        cc_common.create_linker_input(
            owner = each.owner,
            libraries = depset(libraries_of[each.owner]),
            user_link_flags = depset(each.user_link_flags),
        ) if each.owner in libraries_of else each
        for each in info.linking_context.linker_inputs.to_list()
    ]
    linking = cc_common.create_linking_context(linker_inputs = depset(inputs, order = "topological"))
    return CcInfo(compilation_context = info.compilation_context, linking_context = linking)

def _libraries(ctx):
    info = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps + ctx.attr.replaced])
    return [with_libraries(info, {dep.label: [] for dep in ctx.attr.replaced})]

libraries = rule(
    _libraries,
    doc = "All of `deps`, but for the objects of `replaced`, which give only their headers.",
    attrs = {name: attr.label_list(providers = [CcInfo]) for name in ["deps", "replaced"]},
)

def _only_linked(ctx):
    info = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
    return [CcInfo(linking_context = info.linking_context)]

only_linked = rule(
    _only_linked,
    doc = "The objects of `deps` without their headers, so that nothing else is compiled again.",
    attrs = {"deps": attr.label_list(providers = [CcInfo])},
)
