"""A program together with the files that it reads, so that it also runs on a remote worker."""

def _tool(ctx):
    script = ctx.actions.declare_file(ctx.label.name)
    program = ctx.file.program.short_path.replace("../", "", 1)
    ctx.actions.write(script, '#!/bin/sh\nexec "$0.runfiles/%s" "$@"\n' % program, True)
    runfiles = ctx.runfiles([ctx.file.program] + ctx.files.data)
    return [DefaultInfo(executable = script, runfiles = runfiles)]

# An sh_binary has two outputs, and TensorFlow's rules take one.
tool = rule(
    _tool,
    attrs = {
        "data": attr.label_list(allow_files = True),
        "program": attr.label(allow_single_file = True),
    },
    executable = True,
)
