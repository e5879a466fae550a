"""Lists the headers and names that TensorFlow's wheels have dropped, to find porting rules.

Run: python scripts/compare_headers.py FOLDER...

Each FOLDER is the include/ folder of one wheel, oldest first, with the release in its path. The
output gives the releases that have each header and name. src/tfsmith/ops/porting/ has the rules.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

from tfsmith.cxx import sources

# Where op authors take their headers from. The rest of a wheel's headers are internals.
PUBLIC = re.compile(
    r"third_party/eigen3/|tensorflow/(stream_executor/[^/]+$|core/(framework|public|lib|platform"
    r"|util|kernels)/(?!default|cloud|s3|hadoop|data/|boosted|tensor_forest|mkl|neon|hexagon))"
)
# A name counts if an op gets it from one of these, directly or not.
USUAL = [
    f"tensorflow/core/{name}.h"
    for name in (
        *("framework/op", "framework/op_kernel", "framework/common_shape_fns"),
        *("framework/register_types", "framework/resource_mgr", "framework/tensor_util"),
        *("util/work_sharder", "util/padding", "util/tensor_format", "public/version"),
        *("lib/core/threadpool", "lib/strings/str_util", "lib/strings/stringprintf"),
    )
]
DECLARED = re.compile(
    r"#\s*define (\w+)|\b(?:class|struct|enum|using|namespace) (\w+)|typedef .* (\w+);"
    r"|^ {0,2}[\w:<>]+[ *&]+(?:[\w:<>]+[ *&]+)*(\w+)\(",
    re.MULTILINE,
)


def reached(folder):
    """Return the text of TensorFlow's own headers that the usual ones include."""
    names, texts = list(USUAL), {}
    for name in names:
        if name not in texts and (folder / name).is_file() and not name.endswith(".pb.h"):
            texts[name] = sources.code(folder / name)
            included = (match[2] for match in sources.INCLUDE.finditer(texts[name]))
            names += [one for one in included if one.startswith(("tensorflow/", "tsl/", "xla/"))]
    return texts


def spans(releases, having):
    """Return a text such as `1.15-2.5, 2.9-2.9`."""
    marks = "".join("x" if release in having else " " for release in releases)
    runs = re.finditer("x+", marks)
    return ", ".join(f"{releases[run.start()]}-{releases[run.end() - 1]}" for run in runs)


def main(folders):
    releases = [re.findall(r"\b([12]\.\d+)\.\d", str(folder))[-1] for folder in folders]
    headers, mentions, homes = defaultdict(set), defaultdict(set), {}
    for release, folder in zip(releases, folders, strict=True):
        for file in folder.rglob("*"):
            name = file.relative_to(folder).as_posix()
            if PUBLIC.match(name) and file.is_file():
                headers[name].add(release)
        for name, text in reached(folder).items():
            for word in set(re.findall(r"\w+", text)):
                mentions[word].add(release)
            for match in DECLARED.finditer(text):
                homes.setdefault(match[match.lastindex], name)
    print("# Headers that the newest wheel lacks, and its headers of the same name")
    newest = defaultdict(list)
    for file in folders[-1].rglob("*.h"):
        newest[file.name].append(file.relative_to(folders[-1]).as_posix())
    for name, having in sorted(headers.items()):
        if releases[-1] not in having:
            print(name, spans(releases, having), *newest[Path(name).name][:3])
    print("# Names that the usual headers of the newest wheel no longer mention")
    gone = defaultdict(list)
    for word, home in homes.items():
        if releases[-1] not in mentions[word]:
            gone[home, spans(releases, mentions[word])].append(word)
    for (home, having), words in sorted(gone.items()):
        print(f"{home} ({having}):", *words)


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
