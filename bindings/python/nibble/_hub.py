"""Turns a model's name into a path, through huggingface_hub, whose cache the command shares."""

import logging
import os
import re
from pathlib import Path
from urllib.parse import unquote

from nibble._abi import Status
from nibble._c import Error

NAME = re.compile(
    r"""(?:hf://|(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/)?
    (?P<repo>\w[\w.-]*/\w[\w.-]*)
    (?:@(?P<revision>[^:/]+)|/(?:blob|resolve|tree)/(?P<linked>[^/?]+))?
    (?::(?P<tag>.+)|/(?P<file>[^?]+\.gguf))?/?(?:\?.*)?""",
    re.VERBOSE,
)
# What a bare repository gives, the best first.
FOUR_BITS = ("Q4_K_M", "Q4_K_S", "Q4_K_L", "Q4_K_XL", "Q4_K", "IQ4_NL", "IQ4_XS", "Q4_0", "Q4_1", "MXFP4")
PART = re.compile(r"-(\d{5})-of-\d{5}\.gguf$")
NO_MODEL = re.compile(r"(^|[-_./])(mmproj|draft|mtp|imatrix)([-_./])", re.IGNORECASE)
# Beside the weights: settings and templates, and the modules of a sentence-transformers model.
SETTINGS = re.compile(r"[^/]+\.(json|jinja)|additional_chat_templates/.+|\d+_\w+/(config\.json|model\.safetensors)")


def has_tag(file: str, tag: str) -> bool:
    return bool(re.search(rf"(^|[-_./]){re.escape(tag)}\.gguf$", PART.sub(".gguf", file), re.IGNORECASE))


def choose_gguf(repo: str, files: list[str], wanted: str | None) -> list[str]:
    """The file that a tag or a name means, and its later parts."""
    firsts = [
        file for file in files if file.endswith(".gguf") and (not (part := PART.search(file)) or int(part[1]) == 1)
    ]
    choices = [file for file in firsts if not NO_MODEL.search(file)]
    if wanted:
        found = [wanted] if wanted in firsts else [file for file in choices if has_tag(file, wanted)]
    else:
        tagged = ([file for file in choices if has_tag(file, tag)] for tag in FOUR_BITS)
        found = next(filter(None, tagged), choices)
    if not choices and not found:
        raise Error(f"{repo} has no GGUF file, and no config.json with safetensors weights", Status.UNSUPPORTED)
    if len(found) != 1:
        problem = f"{repo} has {len(found) or 'no'} files for {wanted or 'the default'}"
        raise Error(f"{problem}; add one of these after a colon: {', '.join(found or choices)}", Status.BAD_ARGUMENT)
    logging.getLogger("nibble").info("Using %s of %s", found[0], repo)
    stem = PART.sub("-", found[0])
    return [file for file in files if PART.sub("-", file) == stem]


def choose_folder(files: list[str]) -> list[str]:
    """Nothing, unless it is a folder of safetensors. Some have the same weights again under another name."""
    weights = [file for file in files if re.fullmatch(r"[^/]+\.safetensors", file)]
    weights = [file for file in weights if file.startswith("model")] or weights
    return [*filter(SETTINGS.fullmatch, files), *weights] if weights and "config.json" in files else []


def fetch(repo: str, revision: str | None, wanted: str | None) -> Path:
    import huggingface_hub as hub  # it takes a while, and a path needs none of it

    try:
        files, cached = [entry.rfilename for entry in hub.model_info(repo, revision=revision).siblings or ()], None
    except Exception as failure:  # its type depends on the HTTP library of this huggingface_hub
        try:
            cached = Path(hub.snapshot_download(repo, revision=revision, local_files_only=True))
        except OSError:
            raise Error(f"{repo} is no local path, and cannot be fetched: {failure}", Status.IO_ERROR) from failure
        files = [path.relative_to(cached).as_posix() for path in cached.rglob("*") if path.is_file()]
    files.sort()
    folder = [] if wanted else choose_folder(files)
    chosen = folder or choose_gguf(repo, files, wanted)
    if cached:
        return cached if folder else cached / chosen[0]
    paths = {file: Path(hub.hf_hub_download(repo, file, revision=revision)) for file in chosen}
    return paths["config.json"].parent if folder else paths[chosen[0]]


def find_model(name: str | os.PathLike[str]) -> Path:
    """What is no name on the hub is left for the library to explain."""
    if "\0" in os.fspath(name):
        raise ValueError("a model's name may not hold a NUL")
    match = isinstance(name, str) and not os.path.lexists(name) and NAME.fullmatch(name)
    # A slip in a relative path must not fetch a stranger's model.
    if not match or match["repo"].endswith(".gguf") or os.path.isdir(match.string.partition("/")[0]):
        return Path(name).expanduser()
    revision, wanted = match["revision"] or match["linked"], match["tag"] or match["file"]
    return fetch(match["repo"], revision and unquote(revision), wanted and unquote(wanted))
