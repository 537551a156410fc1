#!/usr/bin/env python3
"""Times a profile's units arriving from each kind of remote cache, and what a dead one adds to a cold start."""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import servers

KPACK = Path(__file__).resolve().parents[2] / "build/bin/kpack"
ROUND_TRIP = 0.05


def warm(arguments: list[str], settings: dict[str, str], repeats: int) -> tuple[float, int]:
    """The median milliseconds with an empty local cache, and the most units that were compiled."""
    reports = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | settings | {"KPACK_CACHE_DIR": cache}
            command = [str(KPACK), "warm", "--json", "--device", "sm_90", *arguments]
            reports.append(
                json.loads(subprocess.run(command, env=environment, capture_output=True, check=False).stdout)
            )
    return 1000 * statistics.median(report["seconds"] for report in reports), max(
        report["compiled"] for report in reports
    )


def added_wait(settings: dict[str, str], units: int, scratch: Path) -> float:
    """In milliseconds. The kernels are empty, since long compiles vary by more than the wait."""
    module = scratch / "empty.ptx"
    kernels = "".join(f".entry empty{number}()\n{{\nret;\n}}\n" for number in range(units))
    module.write_text(".version 8.0\n.target sm_80\n.address_size 64\n" + kernels)
    return warm([str(module)], settings, 5)[0] - warm([str(module)], {}, 5)[0]


def address(kind: str, port: int) -> dict[str, str]:
    if kind == "s3":
        return servers.S3_KEYS | {"KPACK_REMOTE": "s3://kernels", "AWS_ENDPOINT_URL": f"http://{servers.HOST}:{port}"}
    return {"KPACK_REMOTE": f"{kind}://{servers.HOST}:{port}"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package")
    parser.add_argument("profile")
    given = parser.parse_args()
    arguments = [given.package, "--profile", given.profile]
    met = True
    alone, units = warm(arguments, {}, 1)
    print(f"{units} units compile in {alone:.0f} ms")
    for kind, start in (("redis", servers.redis), ("http", servers.nginx), ("s3", servers.seaweedfs)):
        with tempfile.TemporaryDirectory() as scratch, start(Path(scratch)) as (port, server):
            key = {"KPACK_REMOTE_KEY_FILE": f"{scratch}/fleet.pem", "NO_PROXY": servers.HOST}
            subprocess.run(
                ["openssl", "genpkey", "-algorithm", "ed25519", "-out", key["KPACK_REMOTE_KEY_FILE"]], check=True
            )
            warm(arguments, key | address(kind, port) | {"KPACK_REMOTE_TIMEOUT": "30000"}, 1)
            near, compiled_near = warm(arguments, key | address(kind, port), 7)
            with servers.delayed(port, ROUND_TRIP) as distant:
                far, compiled_far = warm(arguments, key | address(kind, distant), 7)
            server.send_signal(signal.SIGSTOP)
            silent = added_wait(key | address(kind, port), units, Path(scratch))
        trips = far / 1000 / ROUND_TRIP
        print(
            f"{kind:<6}loopback {near:4.0f} ms; 50 ms away {far:4.0f} ms, {trips:.1f} round trips; "
            f"stopped, it adds {silent:4.0f} ms"
        )
        met = met and near < 100 and trips <= 4 and silent <= 1000 and compiled_near + compiled_far == 0
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
