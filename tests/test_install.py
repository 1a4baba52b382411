"""What a user installs works from a fresh environment, outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from PIL import Image

from support import JOBS

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def assert_main_job_runs(requirement, folder, s3, **variables):
    venv.create(folder / "env", with_pip=True)
    programs = folder / "env" / "bin"
    run(programs / "pip", "install", requirement, env=os.environ | variables)
    assert {package["name"] for package in json.loads(run(programs / "pip", "list", "--format=json"))} <= {
        "feedline",
        "numpy",
        "pip",
        "setuptools",
    }
    job = shutil.copy(JOBS / "main_job.py", folder)
    for place in ([folder / "shards"], [f"s3://data/{folder.name}", json.dumps(s3.options)]):
        assert run(programs / "python", "-I", job, *place, cwd=folder).startswith(str(folder))
    assert run(programs / "feedline", "index", "shards", cwd=folder).startswith("100 samples")
    demo = subprocess.run([programs / "feedline", "demo"], capture_output=True, text=True, cwd=folder)
    assert (demo.returncode, "pip install 'feedline[demo]'" in demo.stderr) == (2, True)


def test_the_wheel(tmp_path, s3):
    wheels = list((ROOT / "dist").glob("*.whl"))
    if not wheels:
        pytest.skip("dist/ has no wheel: scripts/dev.py builds one")
    assert_main_job_runs(wheels[0], tmp_path, s3)


@pytest.mark.timeout(1200)
@pytest.mark.slow
def test_pip_install_from_git(tmp_path, s3):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    # A copy of the built dependencies saves minutes, and leaves the checkout's own build alone.
    if (ROOT / "target" / "release").exists():
        shutil.copytree(ROOT / "target" / "release", tmp_path / "target" / "release")
    # What is tested is the packaging, so our own crates need not be optimised again.
    unoptimised = [
        f"--config profile.release.package.{crate.name}.opt-level=0" for crate in (ROOT / "crates").iterdir()
    ]
    build = {"CARGO_TARGET_DIR": str(tmp_path / "target"), "MATURIN_PEP517_ARGS": " ".join(unoptimised)}
    assert_main_job_runs(f"git+file://{ROOT}", tmp_path, s3, **build)
    shutil.rmtree(tmp_path / "target")


def test_the_rust_example(shards):
    out = run(
        "cargo",
        "run",
        "--locked",
        "--quiet",
        "--package",
        "feedline",
        "--example",
        "stream",
        "--",
        shards,
        cwd=ROOT,
    )
    assert (
        "epoch 1: 100 images in 2 batches, the first of shape [64, 3, 224, 224]; labels add up to 4950" in out
    )


def test_the_demo_learns_the_digits(tmp_path):
    out = run(sys.executable, "-m", "feedline", "demo", "--epochs", "4", cwd=tmp_path)
    assert float(re.findall(r"validation accuracy ([\d.]+)%", out)[-1]) >= 94
    assert len(Image.open(tmp_path / "feedline-demo" / "predictions.png").getcolors(1 << 24)) > 200
