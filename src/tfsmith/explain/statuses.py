"""TensorFlow's 17 status codes, under each name that its languages give them."""

import re

import msgspec

_MEANINGS = {
    "OK": "Nothing failed.",
    "CANCELLED": "The work was cancelled, most often because its session or queue was closed.",
    "UNKNOWN": "A failure with no specific code, such as one from cuDNN or a Python callback.",
    "INVALID_ARGUMENT": "An input has a wrong shape, type or value, whatever the program's state.",
    "DEADLINE_EXCEEDED": "The time allowed ran out. The work may still have finished.",
    "NOT_FOUND": "A file, op, kernel, symbol or key that was asked for does not exist.",
    "ALREADY_EXISTS": "The file, op name or other thing to be created already exists.",
    "PERMISSION_DENIED": "The caller is known, but does not have permission to do this.",
    "RESOURCE_EXHAUSTED": "A resource ran out: usually device memory, or else disk or a quota.",
    "FAILED_PRECONDITION": "The program is not ready for this, as with an unset variable.",
    "ABORTED": "The work conflicted with other work. Try again from an earlier step.",
    "OUT_OF_RANGE": "A read went past the end. This is how a dataset says that it is finished.",
    "UNIMPLEMENTED": "This is not supported for that device, type, layout or file system.",
    "INTERNAL": "Something that the runtime relies on is broken, often a driver or GPU library.",
    "UNAVAILABLE": "A service or worker cannot be reached now. The same call may work later.",
    "DATA_LOSS": "Stored data is damaged, incomplete, or not in the expected format.",
    "UNAUTHENTICATED": "The request carries no valid credentials.",
}
_DECORATION = re.compile(r"^(?:tf_|k(?=[a-z]))|(?:error|status)?(?:\(\))?:?$|[_ -]")


class Status(msgspec.Struct, frozen=True):
    """One status code. `cpp` is Abseil's constructor, and `cpp_classic` TensorFlow's older one."""

    number: int
    name: str
    meaning: str
    python: str | None
    c: str
    cpp: str
    cpp_classic: str


def statuses() -> list[Status]:
    """Return every status code, in numerical order."""
    return [_status(number, name) for number, name in enumerate(_MEANINGS)]


def find_status(text: str) -> Status | None:
    """Return the status that `text` names: by number, or as Python, C, C++ or a log spells it."""
    text = text.strip()
    unqualified = re.split(r"\.|::", text)[-1]
    wanted = _DECORATION.sub("", unqualified.lower())
    for status in statuses():
        if text == str(status.number) or wanted == status.name.replace("_", "").lower():
            return status
    return None


def _status(number: int, name: str) -> Status:
    camel = name.title().replace("_", "")
    if number:
        python = f"tf.errors.{camel}Error"
        cpp = f"absl::{camel}Error(message)"
        cpp_classic = f"tensorflow::errors::{camel}(message)"
    else:
        python = None
        cpp = "absl::OkStatus()"
        cpp_classic = "tensorflow::Status()"
    return Status(number, name, _MEANINGS[name], python, f"TF_{name}", cpp, cpp_classic)
