"""Installs conda-forge's MinIO into the folder given, on a machine that need not have conda."""

import asyncio
import shutil
import subprocess
import sys

import rattler

PACKAGE = "minio-server"


async def install(folder: str) -> None:
    records = await rattler.solve(
        ["conda-forge"], [PACKAGE], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, folder, show_progress=False)


def main(folder: str) -> int:
    # An installed conda client comes first, since it knows the user's mirrors and proxies.
    for client in filter(shutil.which, ("micromamba", "mamba", "conda")):
        channel = ["--override-channels", "--channel", "conda-forge"]
        done = subprocess.run([client, "create", "--yes", "--quiet", "--prefix", folder, *channel, PACKAGE])
        if done.returncode == 0:
            return 0
    try:
        asyncio.run(install(folder))
    except Exception as error:
        print(f"conda-forge: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
