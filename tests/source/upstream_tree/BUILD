genrule(
    name = "both",
    srcs = [
        "@greeting//:words.txt",
        "@pypi_six//:whl",
    ],
    outs = ["both.txt"],
    cmd = "cat $(location @greeting//:words.txt) > $@; basename $(location @pypi_six//:whl) >> $@",
)
