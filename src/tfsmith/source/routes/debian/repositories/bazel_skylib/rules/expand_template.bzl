"""The rule of this name in later versions of Skylib, as far as the tree uses it."""

def _expand_template(ctx):
    ctx.actions.expand_template(
        template = ctx.file.template,
        output = ctx.outputs.out,
        substitutions = ctx.attr.substitutions,
    )

expand_template = rule(
    _expand_template,
    attrs = {
        "out": attr.output(mandatory = True),
        "substitutions": attr.string_dict(),
        "template": attr.label(allow_single_file = True),
    },
)
