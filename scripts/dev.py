"""Runs the demo, the tests, the checks, the fuzzer or the benchmarks, or builds the manual.

It needs Python, Rust and a C compiler, and installs everything else under .envs/.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVS = ROOT / ".envs"
UV = ENVS / "uv" / "bin" / "uv"
REQUIREMENTS = ROOT / "requirements"
#: The newest Python that the pins in frameworks.in all have wheels for.
FRAMEWORKS_PYTHON = "3.11"
#: The environment for XLA, JAX and MindSpore, on the one platform that its pins are for.
FRAMEWORKS = ["frameworks"] if (sys.platform, platform.machine()) == ("linux", "x86_64") else []
AZURITE = "azurite@3.35.0"
#: Many tests wait for a process or a server, so two run at once.
SIDE_BY_SIDE = ["-n2", "--dist=loadfile"]
FUZZ_TARGETS = [
    "tar",
    "index",
    "list",
    "csv",
    "jsonl",
    "idx",
    "pickle",
    "npy",
    "mindrecord",
    "tfrecord",
    "mds",
    "objects",
    "megatron",
    "mp4",
    "braces",
    "jpeg",
    "profile",
    "secrets",
]
RUST_TESTS = ["cargo", "test", "--locked", "--workspace", "--exclude", "feedline-python"]
FRAMEWORK_TESTS = ["tests/frameworks", "tests/test_loader.py"]


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    print("+", *command, file=sys.stderr, flush=True)
    if status := subprocess.run(command, cwd=cwd).returncode:
        sys.exit(status)


def add_to_path(folder: Path) -> None:
    os.environ["PATH"] += f"{os.pathsep}{folder}"


def uv(*arguments: str | Path) -> None:
    """Runs uv, and installs it first if need be."""
    if not UV.exists():
        # Some systems ship Python with venv but no pip, and some the other way round.
        made = subprocess.run([sys.executable, "-m", "venv", "--clear", ENVS / "uv"], capture_output=True)
        if made.returncode == 0:
            run(UV.with_name("python"), "-m", "pip", "install", "--quiet", "uv")
        else:
            shutil.rmtree(ENVS / "uv", ignore_errors=True)
            run(sys.executable, "-m", "pip", "install", "--quiet", "--target", ENVS / "uv", "uv")
    run(UV, "--quiet", *arguments)


def environment(name: str) -> Path:
    """Installs the packages that requirements/<name>.txt locks, and returns the environment's bin folder."""
    folder = ENVS / name
    if not (folder / "bin" / "python").exists():
        uv(
            "venv",
            "--clear",
            "--python",
            FRAMEWORKS_PYTHON if name == "frameworks" else sys.executable,
            folder,
        )
    uv("pip", "install", "--python", folder, "--requirement", REQUIREMENTS / f"{name}.txt")
    return folder / "bin"


def with_feedline(*names: str) -> list[Path]:
    """Builds the wheel and installs it in the named environments. Returns their bin folders."""
    maturin = environment("tools") / "maturin"
    shutil.rmtree(ROOT / "dist", ignore_errors=True)
    with ThreadPoolExecutor(1) as pool:
        # The packages, gigabytes of them, download while Rust compiles.
        installing = pool.map(environment, names)
        run(maturin, "build", "--release", "--out", "dist")
        folders = list(installing)
    wheel = next((ROOT / "dist").glob("*.whl"))
    for folder in folders:
        uv("pip", "install", "--python", folder.parent, "--reinstall-package", "feedline", wheel)
    return folders


def provide_s3_server() -> None:
    """Puts MinIO on PATH or, failing that, moto's server."""
    minio, moto = ENVS / "minio" / "bin", ENVS / "moto" / "bin"
    if shutil.which("minio"):
        return
    if not (minio / "minio").exists():
        subprocess.run([environment("tools") / "python", ROOT / "scripts" / "install_minio.py", minio.parent])
    if (minio / "minio").exists():
        add_to_path(minio)
        return
    print("MinIO is not on PATH and conda-forge did not supply it, so moto's S3 server takes its place.")
    print("It checks no signatures, and the tests that need that will be skipped.", flush=True)
    uv("venv", "--allow-existing", "--python", sys.executable, moto.parent)
    uv("pip", "install", "--python", moto.parent, "moto[server]")
    add_to_path(moto)


def provide_azurite() -> None:
    """Puts Azure's emulator on PATH, if npm is there to install it."""
    folder = ENVS / "azurite"
    programs = folder / "node_modules" / ".bin"
    if not (programs / "azurite-blob").exists() and shutil.which("npm"):
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["npm", "install", "--silent", "--no-audit", "--no-fund", "--prefix", folder, AZURITE])
    add_to_path(programs)


def install(arguments: list[str]) -> None:
    """Installs the named environments ahead of their use."""
    for name in arguments:
        if name != "frameworks" or FRAMEWORKS:
            environment(name)


def demo(arguments: list[str]) -> None:
    # The net sets the demo's pace, so a fully optimised loader is not worth minutes of compiling.
    os.environ.setdefault("CARGO_PROFILE_RELEASE_OPT_LEVEL", "1")
    (programs,) = with_feedline("demo")
    run(programs / "feedline", "demo", *arguments, cwd=Path.cwd())


def quick(arguments: list[str]) -> None:
    """Runs the Rust tests and the quick Python tests on a debug build. With arguments, only pytest runs."""
    maturin, programs = environment("tools") / "maturin", environment("test")
    provide_s3_server()
    # maturin installs with the uv on PATH, into the active environment.
    add_to_path(UV.parent)
    os.environ["VIRTUAL_ENV"] = str(programs.parent)
    run(maturin, "develop", "--uv")
    if not arguments:
        run(*RUST_TESTS)
    # The summary lists failures and errors, but not the many skips.
    run(programs / "pytest", "-p", "quick_tests", "--quiet", "-rfE", *(arguments or SIDE_BY_SIDE))


def test(arguments: list[str]) -> None:
    """Runs every test. With arguments, only pytest runs, in the environment that they need."""
    if arguments:
        in_frameworks = any(argument.startswith(FRAMEWORK_TESTS[0]) for argument in arguments)
        names = ["frameworks" if in_frameworks else "test"]
    else:
        names = ["test", *FRAMEWORKS]
    programs, *frameworks = with_feedline(*names)
    provide_s3_server()
    provide_azurite()
    if arguments:
        return run(programs / "pytest", *arguments)
    run(*RUST_TESTS)
    main_tests = [programs / "pytest", *SIDE_BY_SIDE]
    if not frameworks:
        print("The XLA, JAX and MindSpore tests are left out: their pins are for Linux on x86-64.")
        return run(*main_tests)
    # The frameworks' tests run beside the main ones, which often wait. Their output is printed afterwards.
    framework_tests = [frameworks[0] / "pytest", *FRAMEWORK_TESTS]
    with tempfile.TemporaryFile("w+") as report:
        with subprocess.Popen(framework_tests, cwd=ROOT, stdout=report, stderr=report) as process:
            status = subprocess.run(main_tests, cwd=ROOT).returncode
        report.seek(0)
        print(report.read(), flush=True)
    sys.exit(status or process.returncode)


def lint(arguments: list[str]) -> None:
    run(sys.executable, ROOT / "scripts" / "check_imports.py")
    ruff = environment("tools") / "ruff"
    run(ruff, "format", "--check")
    run(ruff, "check")
    run("cargo", "fmt", "--all", "--check")
    run("cargo", "clippy", "--locked", "--workspace", "--all-targets", "--", "--deny", "warnings")
    os.environ["RUSTDOCFLAGS"] = "--deny warnings"
    run("cargo", "doc", "--locked", "--workspace", "--no-deps")
    (programs,) = with_feedline("test")
    run(programs / "mypy")
    run(programs / "stubtest", "feedline._native")


def docs(arguments: list[str]) -> None:
    """Builds the manual into site/. Any warning, such as a broken link, fails the build."""
    programs = environment("docs")
    # mkdocstrings formats signatures with the ruff on PATH.
    add_to_path(programs)
    run(programs / "mkdocs", "build", "--strict", *arguments)


def bench(arguments: list[str]) -> None:
    programs, *frameworks = with_feedline("bench", *FRAMEWORKS)
    if frameworks:
        os.environ["FRAMEWORKS_PYTHON"] = str(frameworks[0] / "python")
    provide_s3_server()
    os.environ["PYTHONPATH"] = str(ROOT / "scripts")
    run(programs / "python", ROOT / "benchmarks" / "main.py", *arguments, cwd=Path.cwd())


def fuzz(arguments: list[str]) -> None:
    """Runs libFuzzer, which needs a C++ compiler. The arguments are the seconds per target, then targets."""
    seconds, *targets = arguments or ["60"]
    host = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()
    coverage = ["level=4", "inline-8bit-counters", "pc-table", "trace-compares"]
    flags = ["-Cpasses=sancov-module", *(f"-Cllvm-args=-sanitizer-coverage-{part}" for part in coverage)]
    os.environ["RUSTFLAGS"] = " ".join([*flags, "-Copt-level=2", "-Cdebug-assertions"])
    # With an explicit --target, cargo does not apply RUSTFLAGS to build scripts.
    run("cargo", "build", "--locked", "--target", host, "--package", "feedline-fuzz", "--features", "link")
    for target in targets or FUZZ_TARGETS:
        corpus = ROOT / "target" / "fuzz" / target
        corpus.mkdir(parents=True, exist_ok=True)
        os.environ.update(FUZZ_TARGET=target, FUZZ_CORPUS=str(corpus), FEEDLINE_MAX_SHARDS="10000")
        limits = [f"-max_total_time={seconds}", "-max_len=8192", "-timeout=5", "-malloc_limit_mb=512"]
        run(ROOT / "target" / host / "debug" / "fuzz", corpus, f"-artifact_prefix={corpus}-", *limits)


def lock(arguments: list[str]) -> None:
    """Rewrites requirements/*.txt from the .in files. Pass --upgrade for newer releases."""
    for wanted in sorted(REQUIREMENTS.glob("*.in")):
        target = ["--universal", "--python-version", "3.10"]
        if wanted.stem == "frameworks":
            target = ["--python-platform", "x86_64-manylinux_2_35", "--python-version", FRAMEWORKS_PYTHON]
        output = ["--no-header", "--no-annotate", "--output-file", wanted.with_suffix(".txt")]
        uv("pip", "compile", wanted, *target, *output, *arguments)


def main() -> None:
    commands = {one.__name__: one for one in (demo, quick, test, lint, docs, bench, fuzz, install, lock)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the command")
    options = parser.parse_args()
    if not shutil.which("cargo") and options.command not in ("docs", "install", "lock"):
        sys.exit("cargo is not on PATH. Install Rust, as https://rustup.rs describes.")
    # Without cached bytecode, every import of a framework takes twice as long.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    commands[options.command](options.arguments)


if __name__ == "__main__":
    main()
