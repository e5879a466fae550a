# mypy: ignore-errors
"""Runs one command of clang's, with a precompiled header where that changes nothing.

    launcher_script.py CLANG ARGUMENT...

A source gets the first set in headers.txt that it includes before its own code, and with which it
preprocesses to the very same lines. A set thus adds no declaration, and hides no macro.
Bazel sees only the plain command, so its keys are the same with and without this script.
"""

import contextlib
import fcntl
import hashlib
import os
import re
import subprocess
import sys
import zlib

FOLDER = os.path.dirname(os.path.abspath(__file__))
CXX_SUFFIXES = (".cc", ".cpp")
WARNING_WITH_MACRO = "-Wno-deprecated"
# clang allocates much and frees little, so huge pages save it page faults.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
# The counter only makes names unique, and a precompiled header carries it on.
PREPROCESS = ["-E", "-w", "-D__COUNTER__=0"]
# Line markers, pragmas on warnings, and types that two C headers each define in their own words.
IMMATERIAL = re.compile(rb"\n(?:# |#pragma (?:GCC|clang) diagnostic|typedef [a-z ]+ int\d+_t\b).*")
# Sources define this before they include Eigen. The text shows that it took effect.
THREADS_MACRO = {"EIGEN_USE_THREADS": "-DEIGEN_USE_THREADS="}
THREADS_TEXT = b"struct ThreadPoolDevice {"


class Command:
    """A compile, taken apart."""

    def __init__(self, clang, arguments):
        self.clang = clang
        self.source = ""
        self.outputs = []
        self.dependency_flags = []
        self.search_flags = []
        self.defines = {}
        self.flags = []
        words = iter(arguments)
        for word in words:
            if word == "-c":
                self.source = next(words, "")
            elif word == "-o":
                self.outputs += [word, next(words)]
            elif word == "-MD":
                self.dependency_flags.append(word)
            elif word == "-MF":
                self.dependency_flags += [word, next(words)]
            elif word in ("-iquote", "-isystem", "-I"):
                self.search_flags += [word, next(words)]
            elif word.startswith("-I"):
                self.search_flags.append(word)
            elif word.startswith(("-D", "-U")):
                name, equals, _ = word[2:].partition("=")
                self.defines[name] = word if equals or word.startswith("-U") else word + "=1"
            elif word == WARNING_WITH_MACRO or not word.startswith(("-W", "-frandom-seed")):
                self.flags.append(word)

    def can_use_header(self):
        forced = "-include" in self.flags
        return self.source.endswith(CXX_SUFFIXES) and "-MF" in self.dependency_flags and not forced

    def output_of(self, defines, *arguments):
        """Runs clang with this command's flags. Raises CalledProcessError."""
        argv = [self.clang, *self.flags, *self.search_flags, *defines.values(), *arguments]
        return subprocess.run(argv, check=True, capture_output=True).stdout


class HeaderSet:
    """Some headers, as compiled with the flags and the macros that matter to them."""

    def __init__(self, command, names, threads):
        self.command = command
        self.text = "".join('#include "%s"\n' % name for name in names).encode()
        given = {**command.defines, **THREADS_MACRO} if threads else command.defines
        self.folder = folder_for(names, command.flags, threads)
        read_by_headers = self._macro_names(given)
        self.defines = {name: word for name, word in given.items() if name in read_by_headers}
        self.folder = folder_for(names, command.flags, sorted(self.defines.values()))

    def _macro_names(self, defines):
        """Returns those in the set's files. Targets differ in many macros that these never read."""
        with locked(self.folder):
            if not os.path.exists(self.path("names")):
                write(self.path("set.h"), self.text)
                listing = ["-M", "-MF", self.path("set.d"), "-xc++-header", self.path("set.h")]
                self.command.output_of(defines, *listing)
                text = "".join(map(read, dependencies(self.path("set.d"))))
                names = set(re.findall(r"\b[A-Z_][A-Z0-9_]+\b", text))
                write(self.path("names"), "\n".join(names).encode())
        return set(read(self.path("names")).split())

    def path(self, name):
        return os.path.join(self.folder, name)

    def for_source(self, checksum):
        """Returns the precompiled header, if the source has this checksum with it too."""
        with locked(self.folder):
            own = self._checksum()
        # With the set's macros, and so its include guards, this gives only what comes after it.
        arguments = [*PREPROCESS, "-include", self.path("macros.h"), self.command.source]
        rest = self.command.output_of(self.command.defines, *arguments)
        if own + checksum_of(rest) != checksum:
            return None
        with locked(self.folder):
            return self._compiled()

    def _checksum(self):
        """Preprocesses the set again if one of its files has changed."""
        if os.path.exists(self.path("state")):
            checksum, signature = read(self.path("state")).split()
            if signature == signature_of(dependencies(self.path("set.d"))):
                return int(checksum)
            os.unlink(self.path("state"))
        if os.path.exists(self.path("set.pch")):
            os.unlink(self.path("set.pch"))
        write(self.path("set.h"), self.text)
        header = ["-xc++-header", self.path("set.h")]
        listing = ["-MD", "-MF", self.path("set.d")]
        checksum = checksum_of(self.command.output_of(self.defines, *PREPROCESS, *listing, *header))
        macros = self.command.output_of(self.defines, *PREPROCESS, "-dM", *header)
        write(self.path("macros.h"), macros)
        signature = signature_of(dependencies(self.path("set.d")))
        write(self.path("state"), ("%d %s" % (checksum, signature)).encode())
        return checksum

    def _compiled(self):
        """clang renames its output into place, so a header that is there is whole."""
        compiled = self.path("set.pch")
        if not os.path.exists(compiled):
            arguments = ["-w", "-fpch-instantiate-templates", "-xc++-header", self.path("set.h")]
            self.command.output_of(self.defines, *arguments, "-o", compiled)
        return compiled


def folder_for(*key):
    """Another version of this script may sum or compile otherwise, so it is part of the key."""
    digest = hashlib.sha256(repr((read(__file__), key)).encode()).hexdigest()
    return os.path.join(FOLDER, "made", digest[:16])


@contextlib.contextmanager
def locked(folder):
    os.makedirs(folder, exist_ok=True)
    with open(os.path.join(folder, "lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def read(path):
    with open(path, encoding="utf-8", errors="surrogateescape") as stream:
        return stream.read()


def write(path, data):
    with open(path + ".draft", "wb") as stream:
        stream.write(data)
    os.replace(path + ".draft", path)


def checksum_of(preprocessed):
    """Returns a sum over the lines, so that their order does not count."""
    text = IMMATERIAL.sub(b"\n", b"\n" + preprocessed)
    return sum(map(zlib.crc32, map(bytes.strip, text.split(b"\n"))))


def dependencies(makefile):
    return read(makefile).replace("\\\n", " ").split()[1:]


def signature_of(files):
    found = [os.stat(file) for file in files if os.path.exists(file)]
    return hashlib.sha256(repr([(s.st_size, s.st_mtime_ns) for s in found]).encode()).hexdigest()


def header_sets():
    for paragraph in re.sub(r"#.*\n", "", read(os.path.join(FOLDER, "headers.txt"))).split("\n\n"):
        if paragraph.split():
            yield paragraph.split()


def before_own_code(preprocessed, source):
    """Returns what the source includes first. Its own code must see no more than it did."""
    own_code = rb'# \d+ "%s"(?: 2)?\n\s*[^#\s]' % re.escape(os.fsencode(source))
    found = re.search(own_code, preprocessed)
    return preprocessed[: found.start()] if found else preprocessed


def precompiled_header(command):
    """Returns the header to use, if any. This also writes the list of dependencies for Bazel."""
    target = ["-MT", command.outputs[-1]]
    arguments = [*PREPROCESS, *command.dependency_flags, *target, command.source]
    preprocessed = command.output_of(command.defines, *arguments)
    checksum = checksum_of(preprocessed)
    opening = before_own_code(preprocessed, command.source)
    for names in header_sets():
        if all(b'/%s" 1' % name.encode() in opening for name in names):
            header = HeaderSet(command, names, THREADS_TEXT in preprocessed).for_source(checksum)
            if header:
                return header
    return None


def compile_with_header(command, arguments):
    """Returns the precompiled header with which the source was compiled, if it was."""
    if not command.can_use_header():
        return None
    try:
        header = precompiled_header(command)
    except (OSError, subprocess.CalledProcessError):
        return None
    if not header:
        return None
    kept = [word for word in arguments if word not in command.dependency_flags]
    finished = subprocess.run([command.clang, "-include-pch", header, *kept], capture_output=True)
    if finished.returncode:
        return None  # an error then comes from the plain command
    sys.stderr.buffer.write(finished.stderr)
    return header


def main(clang, *arguments):
    os.environ.update(HUGE_PAGES)
    command = Command(clang, arguments)
    header = compile_with_header(command, arguments)
    status = 0 if header else subprocess.call([clang, *arguments])
    # For whoever asks where the time went: the CPU seconds, the set's folder, and what was made.
    seconds = sum(os.times()[:4])
    used = os.path.basename(os.path.dirname(header)) if header else "-"
    with open(os.path.join(FOLDER, "log.tsv"), "a", errors="surrogateescape") as log:
        log.write("%.2f\t%s\t%s\n" % (seconds, used, command.source or "link"))
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
