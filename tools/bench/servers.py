"""Real servers on loopback, for the tests and the benchmark of remote caches. `tools/dev test` installs them."""

import atexit
import json
import os
import queue
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parents[2] / ".deps/servers/bin"
HOST = "127.0.0.1"
S3_KEYS = {"AWS_ACCESS_KEY_ID": "fleet", "AWS_SECRET_ACCESS_KEY": "s3-secret"}


def free_ports(count: int) -> list[int]:
    """They stay bound, so that nobody else is given one. A server with SO_REUSEADDR can still listen on them."""
    holders = [socket.socket() for _ in range(count)]
    for holder in holders:
        atexit.register(holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((HOST, 0))
    return [holder.getsockname()[1] for holder in holders]


def wait_until(works: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 90
    while not works():
        if time.monotonic() > deadline:
            raise TimeoutError("a server did not start")
        time.sleep(0.02)


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def takes_a_write(port: int, path: str) -> bool:
    with closing(HTTPConnection(HOST, port, timeout=90)) as connection:
        connection.request("PUT", path, b"ready")
        return connection.getresponse().status // 100 == 2


@contextmanager
def serving(folder: Path, port: int, *command: object) -> Iterator["subprocess.Popen[bytes]"]:
    with (
        (folder / f"server-{port}.log").open("wb") as log,
        subprocess.Popen([str(part) for part in command], cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            wait_until(lambda: accepts(port))
            yield server
        finally:
            server.kill()


def make_certificate(folder: Path) -> tuple[Path, Path]:
    certificate, key = folder / "server.crt", folder / "server.key"
    command = f"openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:{HOST}".split()
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


@contextmanager
def redis(folder: Path, *options: object, tls: bool = False) -> Iterator[tuple[int, "subprocess.Popen[bytes]"]]:
    (port,) = free_ports(1)
    listen: list[object] = ["--port", port]
    if tls:
        certificate, key = make_certificate(folder)
        listen = ["--port", 0, "--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key]
        listen += ["--tls-auth-clients", "no"]
    with serving(folder, port, PROGRAMS / "redis-server", "--bind", HOST, "--save", "", *listen, *options) as server:
        yield port, server


@contextmanager
def nginx(folder: Path, rules: str = "", tls: bool = False) -> Iterator[tuple[int, "subprocess.Popen[bytes]"]]:
    """It serves and stores the files in `folder`/www."""
    (port,) = free_ports(1)
    secure = "ssl; ssl_certificate {}; ssl_certificate_key {}".format(*make_certificate(folder)) if tls else ""
    scratch = "".join(
        f"{kind}_temp_path {folder}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "www").mkdir(exist_ok=True)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; user {'root' if os.getuid() == 0 else 'nobody'}; "
        f"pid {folder}/nginx.pid; events {{}} "
        f"http {{ {scratch} access_log {folder}/access.log; "
        f"server {{ listen {HOST}:{port} {secure}; root {folder}/www; "
        f"dav_methods PUT; create_full_put_path on; client_max_body_size 256m; {rules} }} }}"
    )
    with serving(folder, port, PROGRAMS / "nginx", "-e", "stderr", "-c", folder / "nginx.conf") as server:
        yield port, server


@contextmanager
def seaweedfs(folder: Path) -> Iterator[tuple[int, "subprocess.Popen[bytes]"]]:
    """An S3 server with the bucket "kernels", for S3_KEYS."""
    names = ("s3.port", "master.port", "volume.port", "filer.port")
    ports = dict(zip((*names, *(f"{name}.grpc" for name in names)), free_ports(8), strict=True))
    credentials = {"accessKey": S3_KEYS["AWS_ACCESS_KEY_ID"], "secretKey": S3_KEYS["AWS_SECRET_ACCESS_KEY"]}
    identity = {"name": "fleet", "credentials": [credentials], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = [f"-{name}={port}" for name, port in ports.items()]
    flags += [f"-ip={HOST}", f"-ip.bind={HOST}", f"-dir={folder}", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]
    flags += ["-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-master.raftHashicorp", "-volume.max=20"]
    with serving(folder, ports["s3.port"], PROGRAMS / "weed", "server", *flags) as server:
        shell = [str(PROGRAMS / "weed"), "shell", f"-master={HOST}:{ports['master.port']}.{ports['master.port.grpc']}"]
        subprocess.run(shell, input=b"s3.bucket.create -name kernels\n", check=True, capture_output=True, timeout=90)
        # Once the first write has made a volume, the master refuses others until it has led for 15 seconds.
        for _ in range(2):
            wait_until(lambda: takes_a_write(ports["filer.port"], "/buckets/kernels/ready"))
        yield ports["s3.port"], server


@contextmanager
def delayed(port: int, round_trip: float) -> Iterator[int]:
    """A port that leads to `port` as a distant network would, with a round trip for the handshake too."""

    def forward(source: socket.socket, target: socket.socket, earliest: float) -> None:
        in_flight: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

        def deliver() -> None:
            with suppress(OSError):
                while (packet := in_flight.get())[1]:
                    time.sleep(max(packet[0] - time.monotonic(), 0))
                    target.sendall(packet[1])
                target.shutdown(socket.SHUT_WR)

        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=deliver, daemon=True).start()
        with suppress(OSError):
            while data := source.recv(1 << 20):
                in_flight.put((max(time.monotonic(), earliest) + round_trip / 2, data))
        in_flight.put((0, b""))

    def accept(listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                client = listener.accept()[0]
                server = socket.create_connection((HOST, port))
                for ends in ((client, server, time.monotonic() + round_trip), (server, client, 0.0)):
                    threading.Thread(target=forward, args=ends, daemon=True).start()

    with socket.create_server((HOST, 0), backlog=128) as listener:
        threading.Thread(target=accept, args=(listener,), daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)
