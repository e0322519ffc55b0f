"""A CPU that claims to be NVIDIA's, and a compute-sanitizer for it. No figure comes from either.

The program sees nothing by itself. A kernel tells it what to report, which it then keeps until
the process ends, as the real one may.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from kbench.plugins import Device, DeviceInfo


class Nvidia(Device):
    api_version = 1
    architecture = "sm_90"

    @classmethod
    def find(cls):
        return [DeviceInfo(vendor="none", product="stand-in", architecture=cls.architecture)]


class Amd(Nvidia):
    architecture = "gfx942"


def report(tool, *lines):
    if os.environ.get("STANDIN_TOOL") == tool:
        with Path(os.environ["STANDIN_REPORTS"]).open("a") as file:
            file.write("".join(f"========= {line}\n" for line in (*lines, "")))


def main(words):
    options = {}
    while words[0].startswith("--"):
        options[words[0]], words = words[1], words[2:]
    tool = options["--tool"]
    with tempfile.NamedTemporaryFile("r") as reports:
        env = {**os.environ, "STANDIN_TOOL": tool, "STANDIN_REPORTS": reports.name}
        subprocess.run(words, env=env, close_fds=False, check=True)
        text = reports.read()
    count = text.count("========= \n")
    summary = {
        "memcheck": f"ERROR SUMMARY: {count} errors",
        "racecheck": f"RACECHECK SUMMARY: {count} hazards displayed ({count} errors, 0 warnings)",
    }
    log = f"========= COMPUTE-SANITIZER\n{text}========= {summary[tool]}\n"
    Path(options["--log-file"]).write_text(log)


if __name__ == "__main__":
    main(sys.argv[1:])
