"""Runs pip in a repository rule, as the rules_python of TensorFlow 2.14 and later does."""

def _fetch(context):
    done = context.execute([context.os.environ["PIP_PYTHON"], "-m", "pip", "download", "six==1.16.0"])
    if done.return_code:
        fail(done.stderr)
    context.file("BUILD", 'filegroup(name = "whl", srcs = glob(["*.whl"]), visibility = ["//visibility:public"])')

pip_wheel = repository_rule(_fetch)
