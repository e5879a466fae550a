# mypy: ignore-errors
"""Loads TensorFlow's runtime, then each op library in a fork of its own, and tells what they add.

Before libtensorflow_cc, the runtime is a Python extension that loads only in its own interpreter,
which can be 2.7. So this cannot use `capi`, and binds the few functions that it needs.
"""

import base64
import collections
import ctypes
import json
import mmap
import os
import signal
import sys
import traceback

REGISTER_XLA_KERNELS = "_ZN10tensorflow13XlaOpRegistry26RegisterCompilationKernelsEv"


class Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("length", ctypes.c_size_t), ("free", ctypes.c_void_p))

    def read(self):
        if not self.length:
            return b""
        return ctypes.string_at(self.data, self.length)


def bind(path):
    api = ctypes.CDLL(path, mode=ctypes.RTLD_LOCAL)
    pointer = ctypes.c_void_p
    for name, result, arguments in (
        ("TF_NewStatus", pointer, []),
        ("TF_GetCode", ctypes.c_int, [pointer]),
        ("TF_Message", ctypes.c_char_p, [pointer]),
        ("TF_LoadLibrary", pointer, [ctypes.c_char_p, pointer]),
        ("TF_GetOpList", Buffer, [pointer]),
        ("TF_GetAllOpList", ctypes.POINTER(Buffer), []),
        ("TF_GetAllRegisteredKernels", ctypes.POINTER(Buffer), [pointer]),
    ):
        function = getattr(api, name)
        function.restype = result
        function.argtypes = arguments
    return api


def kernels(api):
    return records_of(api.TF_GetAllRegisteredKernels(api.TF_NewStatus()).contents.read())


def register_xla_kernels(api):
    """Make XLA register its kernels now. It does so only once, normally when it first compiles."""
    register = getattr(api, REGISTER_XLA_KERNELS, None)
    if register:
        register()


def has_classic_xla_kernels(path):
    with open(path, "rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return data.find(b"XlaOpRegistrar") >= 0


def records_of(data):
    """Count the records of a KernelList. Each is a one-byte tag, a varint length and a body."""
    octets = bytearray(data)
    records = []
    start = 0
    while start < len(data):
        length, body = varint(octets, start + 1)
        records.append(data[start : body + length])
        start = body + length
    return collections.Counter(records)


def varint(octets, at):
    """Return the number that starts at an offset, and the offset after it."""
    number = 0
    shift = 0
    while True:
        octet = octets[at]
        at += 1
        number |= (octet & 0x7F) << shift
        if not octet & 0x80:
            return number, at
        shift += 7


def mapped():
    """Return the files of code in this process, where the system tells."""
    files = set()
    if not os.path.exists("/proc/self/maps"):
        return files
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            columns = line.rstrip(b"\n").split(None, 5)
            is_code = b"x" in columns[1]
            is_file = len(columns) == 6 and columns[5].startswith(b"/")
            if is_code and is_file:
                files.add(columns[5])
    return files


def provided(ops, counted, files):
    def text(data):
        return base64.b64encode(data).decode()

    records = b"".join(counted.elements())
    return {"ops": text(ops), "kernels": text(records), "files": [text(f) for f in sorted(files)]}


def built_in(api, ops):
    register_xla_kernels(api)
    return provided(ops, kernels(api), ())


def load(api, library, known, before):
    status = api.TF_NewStatus()
    path = base64.b64decode(library)
    handle = api.TF_LoadLibrary(path, status)
    if api.TF_GetCode(status):
        return {"error": api.TF_Message(status).decode("utf-8", "replace")}
    if has_classic_xla_kernels(path):
        register_xla_kernels(api)
    added = kernels(api) - known
    return provided(api.TF_GetOpList(handle).read(), added, mapped() - before)


def apart(job, seconds):
    """Run a job in a fork, so that it can neither crash this process nor affect the next job."""
    if not hasattr(os, "fork"):
        return job()
    pid = os.fork()
    if not pid:
        run_and_exit(job, seconds)
    _, ended = os.waitpid(pid, 0)
    if not ended and os.path.exists("result"):
        with open("result") as file:
            result = json.load(file)
        os.remove("result")
        return result
    with open("log", "rb") as file:
        file.seek(max(0, os.path.getsize("log") - 4096))
        said = file.read().decode("utf-8", "replace")
    return {"error": said, "signal": os.WTERMSIG(ended) if os.WIFSIGNALED(ended) else 0}


def run_and_exit(job, seconds):
    """Leave what a job prints in the file `log`, and what it returns in `result`."""
    try:
        signal.alarm(seconds)
        log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(log, 1)
        os.dup2(log, 2)
        save(job(), "result")
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def save(value, path):
    with open(path, "w") as file:
        json.dump(value, file)


def main():
    with open(sys.argv[1], "rb") as file:
        question = json.loads(file.read().decode("utf-8"))
    api = bind(question["runtime"])
    ops = api.TF_GetAllOpList().contents.read()
    before = mapped()
    seconds = question["seconds"]
    # XLA's kernels are listed in a fork too, so that a library can still add to them.
    answers = [apart(lambda: built_in(api, ops), seconds)]
    if "error" in answers[0]:
        sys.exit(answers[0]["error"] or "listing the kernels failed")
    if question["libraries"]:
        known = records_of(base64.b64decode(answers[0]["kernels"]))
    for path in question["libraries"]:
        answers.append(apart(lambda path=path: load(api, path, known, before), seconds))
    save(answers, sys.argv[2])
    os._exit(0)  # TensorFlow's destructors take time, and have nothing to save


if __name__ == "__main__":
    main()
