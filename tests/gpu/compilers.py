"""What other vendors' compilers make of nibble's shaders. `./dev compilers` runs this, and sets up what it needs.

Mesa's drivers compile against a stub of the kernel's driver. Nothing executes, so this shows neither results nor speed.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import synth_families
from synth_families import SHAPES, Shape


class Chip(NamedTuple):
    driver: str
    stub: str
    choice: dict[str, str]  # the environment in which the stub is this chip
    keeps_subnormals: bool = True


def amd(name):
    return Chip("radeon", "amdgpu", {"AMDGPU_GPU_ID": name})


def intel(name):
    return Chip("intel", "intel", {"INTEL_STUB_GPU_PLATFORM": name})


CHIPS = {
    "rdna2": amd("navi21"),
    "rdna3": amd("navi31"),
    "rdna3.5": amd("strix1"),
    "rdna4": amd("gfx1201"),
    "arc": intel("dg2"),
    "battlemage": intel("bmg"),
    "adreno750": Chip("freedreno", "freedreno", {"FD_GPU_ID": "750"}, keeps_subnormals=False),
    "m1": Chip("asahi", "asahi", {}),
}

# Eight layers have every mix of types that the whole model has.
LLAMA = Shape("llama", 8, 4096, 14336, (32, 8, 128), 128256, 5e5)
MODELS = {
    "llama-q4_0": LLAMA._replace(mix="q4_0"),
    "llama": LLAMA,
    "qwen3.5": SHAPES["qwen35-9b"]._replace(layers=8),
    "mixture": SHAPES["qwen3-30b-a3b"]._replace(layers=8),
}

# Each driver has its own names. Scalar registers that spill go to vector registers, and not to memory.
REGISTERS = {"VGPRs", "Max live registers", "Registers used", "GPRs"}
SPILLS = {"Spilled VGPRs", "Spill Count", "STP Count", "Spills"}
OCCUPANCY = {"Subgroups per SIMD", "Max Waves Per Core", "Threads"}


class Pipeline(NamedTuple):
    shader: str
    line: str
    statistics: dict[str, str]

    def get(self, names):
        """None if the driver has no such statistic."""
        return next((int(self.statistics[name]) for name in names & self.statistics.keys()), None)


def write_hollow_model(shape, path):
    """Its weights are a hole in the file."""
    table = [t for t in synth_families.tensors(shape) if shape.arch != "llama" or not re.search("[qk]_norm", t.name)]
    header, weight_bytes = synth_families.header(synth_families.metadata(shape), table)
    path.write_bytes(header)
    os.truncate(path, len(header) + weight_bytes)
    return path


def debian_program(*command, preload=None):
    """Mesa needs newer libraries than this system may have, so the loader that came with them starts a program."""
    (loader,) = Path(os.environ["NIBBLE_MESA"]).glob("usr/lib/*/ld-linux*.so.*")
    ours = [Path(prefix, "lib") for prefix in os.getenv("CMAKE_PREFIX_PATH", "").split(":") if prefix]
    folders = [loader.parent, os.getenv("NIBBLE_INTEL_STUB"), *ours]
    search = ["--inhibit-rpath", "", "--library-path", ":".join(str(folder) for folder in folders if folder)]
    return [loader, *search, *(["--preload", preload] if preload else []), *command]


def on_stub(chip, *command, env=None):
    """The command that runs another on that chip, with nothing of this environment."""
    root = Path(os.environ["NIBBLE_MESA"])
    driver = root / f"usr/share/vulkan/icd.d/{chip.driver}_icd.json"
    env = chip.choice | {"VK_DRIVER_FILES": str(driver), "MESA_SHADER_CACHE_DISABLE": "true"} | (env or {})
    start = debian_program(*command, preload=f"lib{chip.stub}_noop_drm_shim.so")
    return ["env", "-i", *(f"{name}={value}" for name, value in env.items()), *start]


def run_on_stub(chip, *command, env=None):
    done = subprocess.run(on_stub(chip, *command, env=env), capture_output=True, text=True)
    if done.returncode != 0 or "going on without" in done.stderr:
        raise RuntimeError(f"{command[0]} ended with status {done.returncode}:\n{done.stderr}")
    return done


def compile_model(build, chip, model, sequences):
    """Returns a line about the device, and the pipelines of all the steps of so many sequences."""
    subnormals = "keeps" if chip.keeps_subnormals else "flushes"
    done = run_on_stub(chip, build / "tests/gpu_compile_model", model, str(sequences), subnormals)
    device, *lines = done.stdout.splitlines()
    pipelines = [
        Pipeline(re.match(r"\w+", line)[0], line, dict(re.findall(r"; ([^;]+) = ([^;]+)", line))) for line in lines
    ]
    if not pipelines or any(p.get(SPILLS) is None for p in pipelines):
        raise RuntimeError(f"{device} gave no count of spills:\n{done.stdout[:2000]}")
    return device, pipelines


def span(values):
    known = sorted(value for value in values if value is not None)
    return "-" if not known else str(known[0]) if known[0] == known[-1] else f"{known[0]} to {known[-1]}"


def print_table(pipelines):
    row = "  {:<18}{:>10}{:>14}{:>14}{:>10}".format
    print(row("shader", "pipelines", "registers", "occupancy", "spilling"))
    for shader in sorted({p.shader for p in pipelines}):
        own = [p for p in pipelines if p.shader == shader]
        ranges = [span(p.get(names) for p in own) for names in (REGISTERS, OCCUPANCY)]
        print(row(shader, len(own), *ranges, sum(p.get(SPILLS) > 0 for p in own)))


def check_chip(build, name, models, sequences, lists_all):
    """Returns whether nothing spills."""
    with ThreadPoolExecutor(2) as pool:  # planning has one thread, and compiling many
        results = list(pool.map(lambda path: compile_model(build, CHIPS[name], path, sequences), models))
    print(f"{name}: {results[0][0]}")
    print_table([p for _, pipelines in results for p in pipelines])
    for path, (_, pipelines) in zip(models, results, strict=True):
        for p in pipelines:
            if lists_all or p.get(SPILLS):
                print(f"  {path.stem}{' SPILLS' if p.get(SPILLS) else ''}: {p.line}", flush=True)
    return not any(p.get(SPILLS) for _, pipelines in results for p in pipelines)


def translate_to_metal(module):
    """As MoltenVK does."""
    command = debian_program(Path(os.environ["NIBBLE_MESA"], "usr/bin/spirv-cross"), module)
    return subprocess.run([*command, "--msl", "--msl-version", "20300"], env={}, capture_output=True, text=True)


def metal_fault(module):
    """None if it has none. SPIRV-Cross makes each operation of a `precise` value a call that Metal may not optimize."""
    done = translate_to_metal(module)
    if done.returncode != 0:
        return done.stderr.strip()
    calls = sorted(set(re.findall(r"optnone\]\][^(]*?(\w+)\(", done.stdout)))
    return f"calls functions that are not optimized: {', '.join(calls)}" if "optnone" in done.stdout else None


def metal_faults(build):
    """MoltenVK has no cooperative matrices, so those variants are left out. Returns how many were tried too."""
    modules = [path for path in sorted(build.glob("shaders/*/*.spv")) if "MATRIX" not in path.name]
    return len(modules), {module.name: fault for module in modules if (fault := metal_fault(module)) is not None}


def check_metal(build):
    count, faults = metal_faults(build)
    print(f"metal: SPIRV-Cross translates {count - len(faults)} of {count} modules with no fault")
    for name, fault in faults.items():
        print(f"  {name}: {fault}")
    return not faults


def main():
    targets = [*CHIPS, "metal"]
    parser = argparse.ArgumentParser("./dev compilers", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"{', '.join(targets)}; all of them by default")
    parser.add_argument("--model", action="append", choices=MODELS, help="only this one; it may be given again")
    parser.add_argument("--sequences", type=int, default=8, metavar="N", help="the most that decode together (8)")
    parser.add_argument("--all", action="store_true", help="list every pipeline, and not only those that spill")
    args = parser.parse_args()
    for target in set(args.targets) - set(targets):
        parser.error(f"no such target as {target}")
    build = Path(os.environ["NIBBLE_BUILD"])
    with tempfile.TemporaryDirectory() as folder:
        models = [write_hollow_model(MODELS[name], Path(folder, f"{name}.gguf")) for name in args.model or MODELS]
        failed = [
            target
            for target in args.targets or targets
            if not (
                check_metal(build) if target == "metal" else check_chip(build, target, models, args.sequences, args.all)
            )
        ]
    sys.exit(f"Failed: {', '.join(failed)}." if failed else None)


if __name__ == "__main__":
    main()
