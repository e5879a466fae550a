cc_binary(
    name = "answer",
    srcs = ["answer.cc"],
)

genrule(
    name = "python_prefix",
    outs = ["python_prefix.txt"],
    cmd = "python -c 'import sys; print(sys.prefix)' > $@",
)

genrule(
    name = "before_slow",
    outs = ["before_slow.txt"],
    cmd = "echo ran >> $(MARK).runs; echo > $@",
)

genrule(
    name = "slow",
    srcs = ["before_slow.txt"],
    outs = ["slow.txt"],
    cmd = "if [ ! -e $(MARK) ]; then echo half > $@; echo $$$$ > $(MARK); sleep 300; fi; echo done > $@",
)

# Lasts while the file MARK is there, and is followed by another action.
genrule(
    name = "held",
    outs = ["held.txt"],
    cmd = "echo > $(MARK).began; while [ -e $(MARK) ]; do sleep 0.1; done; echo $(MARK) > $@",
)

genrule(
    name = "after_held",
    srcs = ["held.txt"],
    outs = ["after_held.txt"],
    cmd = "cp $< $@",
)

genrule(
    name = "out_of_memory",
    outs = ["never.txt"],
    cmd = "echo 'gcc: fatal error: Killed signal terminated program cc1plus' >&2; exit 1",
)

# As with TensorFlow's macros, no line holds this test's name, and its source is in another package.
[cc_test(
    name = "inner_%s_test" % name,
    srcs = ["//tensorflow/demo/inner:%s_tests" % name],
    deps = ["@com_google_googletest//:gtest_main"],
) for name in ["sum"]]
