"""Runs the demo, the tests, the checks, the fuzzer or the benchmarks, and installs whatever they need.

It needs Python, Rust and a C compiler. Everything that it installs goes under .envs/.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVS = ROOT / ".envs"
REQUIREMENTS = ROOT / "requirements"
#: The newest Python that the pins in frameworks.in all have wheels for.
FRAMEWORKS_PYTHON = "3.11"
HAS_FRAMEWORKS = (sys.platform, platform.machine()) == ("linux", "x86_64")
AZURITE = "azurite@3.35.0"
#: Many tests wait for a process or a server, so two run at once.
SIDE_BY_SIDE = ["-n2", "--dist=loadfile"]
FUZZ_TARGETS = ["tar", "index", "list", "idx", "npy", "braces", "jpeg", "profile", "secrets"]
FRAMEWORK_TESTS = ["tests/frameworks", "tests/test_loader.py"]


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    print("+", *command, file=sys.stderr, flush=True)
    if status := subprocess.run(command, cwd=cwd).returncode:
        sys.exit(status)


def uv(*arguments: str | Path) -> None:
    program = ENVS / "uv" / "bin" / "uv"
    if not program.exists():
        # Some systems ship Python with venv but no pip, and some the other way round.
        made = subprocess.run([sys.executable, "-m", "venv", "--clear", ENVS / "uv"], capture_output=True)
        if made.returncode == 0:
            run(program.with_name("python"), "-m", "pip", "install", "--quiet", "uv")
        else:
            shutil.rmtree(ENVS / "uv", ignore_errors=True)
            run(sys.executable, "-m", "pip", "install", "--quiet", "--target", ENVS / "uv", "uv")
    run(program, "--quiet", *arguments)


def environment(name: str, python: str = sys.executable) -> Path:
    """The bin folder of an environment with the packages that requirements/<name>.txt locks."""
    folder = ENVS / name
    if not (folder / "bin" / "python").exists():
        uv("venv", "--clear", "--python", python, folder)
    uv("pip", "install", "--python", folder, "--requirement", REQUIREMENTS / f"{name}.txt")
    return folder / "bin"


def build_wheel() -> Path:
    if not shutil.which("cargo"):
        sys.exit("cargo is not on PATH. Install Rust, as https://rustup.rs describes.")
    shutil.rmtree(ROOT / "dist", ignore_errors=True)
    run(environment("tools") / "maturin", "build", "--release", "--out", "dist")
    return next((ROOT / "dist").glob("*.whl"))


def with_feedline(name: str, wheel: Path, python: str = sys.executable) -> Path:
    folder = environment(name, python)
    uv("pip", "install", "--python", folder.parent, "--reinstall-package", "feedline", wheel)
    return folder


def provide_s3_server() -> None:
    """Puts MinIO on PATH or, failing that, moto's server."""
    minio, moto = ENVS / "minio" / "bin", ENVS / "moto" / "bin"
    if shutil.which("minio"):
        return
    if not (minio / "minio").exists():
        subprocess.run([environment("tools") / "python", ROOT / "scripts" / "install_minio.py", minio.parent])
    if (minio / "minio").exists():
        os.environ["PATH"] += f"{os.pathsep}{minio}"
        return
    print("MinIO is not on PATH and conda-forge did not supply it, so moto's S3 server takes its place.")
    print("It checks no signatures, and the tests that need that will be skipped.", flush=True)
    uv("venv", "--allow-existing", "--python", sys.executable, moto.parent)
    uv("pip", "install", "--python", moto.parent, "moto[server]")
    os.environ["PATH"] += f"{os.pathsep}{moto}"


def provide_azurite() -> None:
    """Puts Azure's emulator on PATH, if npm is there to install it."""
    folder = ENVS / "azurite"
    programs = folder / "node_modules" / ".bin"
    if not (programs / "azurite-blob").exists() and shutil.which("npm"):
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["npm", "install", "--silent", "--no-audit", "--no-fund", "--prefix", folder, AZURITE])
    os.environ["PATH"] += f"{os.pathsep}{programs}"


def install(arguments: list[str]) -> None:
    """Installs the named environments ahead of their use."""
    for name in arguments:
        if name != "frameworks":
            environment(name)
        elif HAS_FRAMEWORKS:
            environment(name, FRAMEWORKS_PYTHON)


def demo(arguments: list[str]) -> None:
    run(with_feedline("demo", build_wheel()) / "feedline", "demo", *arguments, cwd=Path.cwd())


def test(arguments: list[str]) -> None:
    """With arguments, it runs pytest alone and passes them on, in the environment that they need."""
    wheel = build_wheel()
    provide_s3_server()
    provide_azurite()
    if arguments:
        in_frameworks = any(argument.startswith(FRAMEWORK_TESTS[0]) for argument in arguments)
        folder = (
            with_feedline("frameworks", wheel, FRAMEWORKS_PYTHON)
            if in_frameworks
            else with_feedline("test", wheel)
        )
        return run(folder / "pytest", *arguments)
    run("cargo", "test", "--locked", "--workspace", "--exclude", "feedline-python")
    main_tests = [with_feedline("test", wheel) / "pytest", *SIDE_BY_SIDE]
    if not HAS_FRAMEWORKS:
        print("The XLA, JAX and MindSpore tests are left out: their pins are for Linux on x86-64.")
        return run(*main_tests)
    # These use the time for which the others wait, and report after them.
    others = [with_feedline("frameworks", wheel, FRAMEWORKS_PYTHON) / "pytest", *FRAMEWORK_TESTS]
    with tempfile.TemporaryFile("w+") as report:
        with subprocess.Popen(others, cwd=ROOT, stdout=report, stderr=report) as process:
            status = subprocess.run(main_tests, cwd=ROOT).returncode
        report.seek(0)
        print(report.read(), flush=True)
    sys.exit(status or process.returncode)


def lint(arguments: list[str]) -> None:
    run(sys.executable, ROOT / "scripts" / "check_imports.py")
    run("cargo", "fmt", "--all", "--check")
    run("cargo", "clippy", "--locked", "--workspace", "--all-targets", "--", "--deny", "warnings")
    ruff = environment("tools") / "ruff"
    run(ruff, "format", "--check")
    run(ruff, "check")
    folder = with_feedline("test", build_wheel())
    run(folder / "mypy")
    run(folder / "stubtest", "feedline._native")


def bench(arguments: list[str]) -> None:
    wheel = build_wheel()
    folder = with_feedline("bench", wheel)
    if HAS_FRAMEWORKS:
        os.environ["FRAMEWORKS_PYTHON"] = str(
            with_feedline("frameworks", wheel, FRAMEWORKS_PYTHON) / "python"
        )
    provide_s3_server()
    os.environ["PYTHONPATH"] = str(ROOT / "scripts")
    run(folder / "python", ROOT / "benchmarks" / "main.py", *arguments, cwd=Path.cwd())


def fuzz(arguments: list[str]) -> None:
    """Takes the seconds for each target, and then the targets. It needs a C++ compiler."""
    seconds, *targets = arguments or ["60"]
    host = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()
    coverage = ["level=4", "inline-8bit-counters", "pc-table", "trace-compares"]
    flags = ["-Cpasses=sancov-module", *(f"-Cllvm-args=-sanitizer-coverage-{part}" for part in coverage)]
    os.environ["RUSTFLAGS"] = " ".join([*flags, "-Copt-level=2", "-Cdebug-assertions"])
    # Naming the host keeps those flags from the build scripts.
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
    commands = {command.__name__: command for command in (demo, test, lint, bench, fuzz, install, lock)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the command")
    options = parser.parse_args()
    # Without cached bytecode, every import of a framework takes twice as long.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    commands[options.command](options.arguments)


if __name__ == "__main__":
    main()
