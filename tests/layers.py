"""Finds what runs against the layers in docs/architecture.md: includes from the sources, calls from a build's objects.

Each function returns its faults as sentences. Paths are relative to the project's root.
"""

import json
import re
from collections import defaultdict
from pathlib import Path

from building import output_of

# From the bottom up. A folder may use those in earlier rows, and not the others in its own row.
LAYERS = [
    ["src/base"],
    ["src/formats", "src/text"],
    ["src/tokenizer"],
    ["src/chat"],
    ["src/gpu"],
    ["src/gpu/vulkan", "src/gpu/webgpu", "src/gpu/null"],
    ["src/kernels"],
    ["src/ops"],
    ["src/cache"],
    ["src/model"],
    ["src/engine"],
    ["apps", "bindings", "examples"],
]
FRONT_ENDS = LAYERS[-1]
# The browser stands in for some of the library's own files, so it needs their structs too.
ABI_PRINTER = "bindings/web/print_abi.c"
HEIGHTS = {folder: height for height, row in enumerate(LAYERS) for folder in row}
SOURCE_SUFFIXES = {".c", ".h", ".comp", ".glsl", ".wgsl"}


def layer_of(path):
    return next((str(folder) for folder in path.parents if str(folder) in HEIGHTS), None)


def may_use(user, used):
    """Whether one file may include another, or use a symbol of it that is not public."""
    ours, theirs = layer_of(user), layer_of(used)
    if ours is None or theirs is None:
        return False
    return ours == theirs or (ours not in FRONT_ENDS and HEIGHTS[theirs] < HEIGHTS[ours])


def sources(root):
    found = (path for folder in ("src", *FRONT_ENDS) for path in (root / folder).rglob("*"))
    return sorted(path.relative_to(root) for path in found if path.suffix in SOURCE_SUFFIXES)


def included_by(root, source):
    """The project's own files that it includes, other than the public headers."""
    for name in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', (root / source).read_text(), re.MULTILINE):
        places = [(root / folder / name).resolve() for folder in (source.parent, "src", "apps", "tests")]
        found = next((place for place in places if place.is_file()), None)
        if found and found.is_relative_to(root) and not found.is_relative_to(root / "include"):
            yield found.relative_to(root)


def wrong_includes(root):
    faults = []
    for source in sources(root):
        if layer_of(source) is None:
            faults.append(f"{source} is in no layer")
        elif str(source) != ABI_PRINTER:
            faults += [f"{source} includes {used}" for used in included_by(root, source) if not may_use(source, used)]
    return faults


def objects(root, build):
    """The source of each object file. A compiled shader's is its GLSL."""
    ours = set(sources(root))
    shaders = {source.stem: source for source in ours if source.suffix == ".comp"}
    found = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file, output = Path(entry["file"]).resolve(), Path(entry["directory"]) / entry["output"]
        if file.is_relative_to(root) and file.relative_to(root) in ours:
            found[output] = file.relative_to(root)
        elif file.name == "shader.c" and file.parent.name in shaders:
            found[output] = shaders[file.parent.name]
    return found


def calls(root, build):
    """For each (user, definer) among the sources, the symbols that the first takes from the second."""
    source_of = objects(root, build)
    definers, users = {}, defaultdict(set)
    for line in output_of("nm", "--extern-only", "--print-file-name", "--portability", *source_of).splitlines():
        file, symbol, kind = re.match(r"(.*): (\S+) (\w)", line).groups()
        if kind == "U":
            users[symbol].add(source_of[Path(file)])
        else:
            definers[symbol] = source_of[Path(file)]
    found = defaultdict(list)
    for symbol in sorted(users.keys() & definers.keys()):
        for user in users[symbol]:
            found[user, definers[symbol]].append(symbol)
    return dict(sorted(found.items()))


def wrong_calls(calls, public):
    faults = []
    for (user, definer), symbols in calls.items():
        allowed = public if layer_of(user) in FRONT_ENDS else set()
        if not may_use(user, definer):
            faults += [f"{user} uses {symbol} of {definer}" for symbol in symbols if symbol not in allowed]
    return faults


def circles(calls):
    """Every call from which a chain of calls leads back to the caller's file."""
    reached = defaultdict(set)
    for user, definer in calls:
        reached[user].add(definer)
    for middle in list(reached):  # Warshall's transitive closure
        for files in list(reached.values()):
            if middle in files:
                files |= reached[middle]
    return [
        f"{user} uses {', '.join(symbols)} of {definer}, which leads back to it"
        for (user, definer), symbols in calls.items()
        if user in reached[definer]
    ]
