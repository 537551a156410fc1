"""Servers whose answers never end, are huge, break off or come late. None of them may hold a load or the exit."""

import socket
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from adapter_fixture import fatbin, ptx_image
from kpack_test import BUILD, IS_SANITIZED, SOURCE, compiled_in
from remote_fixture import RemoteTest
from servers import HOST

HEADS = {"http": f"HTTP/1.1 200 OK\r\nContent-Length: {1 << 40}\r\n\r\n", "redis": f"${1 << 30}\r\n"}


class SlowServer(ThreadingHTTPServer):
    """It has nothing, and says so after one delay. It takes each upload after another."""

    request_queue_size = 512

    def __init__(self, miss_delay, upload_delay):
        super().__init__((HOST, 0), SlowHandler)
        self.miss_delay, self.upload_delay = miss_delay, upload_delay
        self.taken = set()
        self.open_look_ups = set()
        self.counts_of_open = []  # At the start of each look-up.
        threading.Thread(target=self.serve_forever, daemon=True).start()


class SlowHandler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.server.open_look_ups.add(self)
        self.server.counts_of_open.append(len(self.server.open_look_ups))
        time.sleep(self.server.miss_delay)
        self.server.open_look_ups.remove(self)
        with suppress(OSError):
            self.send_error(404)

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(self.server.upload_delay)
        self.server.taken.add(self.path)
        with suppress(OSError):
            self.send_response(201)
            self.end_headers()


class BadAnswers(RemoteTest):
    def answer_with(self, scheme, head, piece=b"", pause=0):
        """After the head it sends the piece for ever, or hangs up if there is none."""
        listener = self.stack.enter_context(socket.create_server((HOST, 0)))
        self.environment["KPACK_REMOTE"] = f"{scheme}://{HOST}:{listener.getsockname()[1]}"
        self.sent = 0

        def answer(client):
            with client, suppress(OSError):
                client.recv(4096)
                client.sendall(head.encode())
                while piece:
                    self.sent += client.send(piece)
                    time.sleep(pause)

        def accept():
            with suppress(OSError):
                while True:
                    threading.Thread(target=answer, args=(listener.accept()[0],), daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()

    def test_one_that_trickles(self):
        for scheme, head in HEADS.items():
            self.answer_with(scheme, head, bytes(1 << 16), 0.05)
            self.costs_one_warning("in time", KPACK_REMOTE_TIMEOUT="300")

    def test_one_that_floods(self):
        for scheme, head in HEADS.items():
            self.answer_with(scheme, head, bytes(1 << 20))
            self.costs_one_warning("larger than 128 MiB")
            self.assertLess(self.sent, 400 << 20)

    def test_an_endless_error_page_and_an_endless_array(self):
        self.answer_with("http", HEADS["http"].replace("200", "404"), bytes(1 << 16), 0.01)
        self.assertEqual(self.replica(KPACK_REMOTE_READ_ONLY="1"), ("abc", []))
        self.answer_with("redis", "*2000000000\r\n", b":1\r\n", 0.01)
        self.costs_one_warning("protocol")

    def test_one_that_hangs_up_half_way(self):
        self.answer_with("http", HEADS["http"] + "half")
        self.costs_one_warning("partial")

    def serve_slowly(self, miss_delay=0, upload_delay=0):
        server = self.stack.enter_context(SlowServer(miss_delay, upload_delay))
        self.stack.callback(server.shutdown)
        self.environment["KPACK_REMOTE"] = f"http://{HOST}:{server.server_port}"
        return server

    def test_a_slow_one_is_asked_for_one_batch_at_a_time(self):
        server = self.serve_slowly(miss_delay=1)
        code = self.library("libmany.so", one=fatbin(ptx_image("late", *(f"k{i}" for i in range(90)))))
        steps = (f"open={code}", "init", "pause", "load=one", "kernel=late")
        with self.paused(*steps, flags=("--profile", self.write("p", "k*"))):
            self.until(lambda: max(server.counts_of_open, default=0) >= 32)
        self.assertIn("late", compiled_in(self.log))
        self.assertLessEqual(max(server.counts_of_open), 48)  # Beside the batch, single keys are asked for.

    def test_uploads_that_are_each_just_in_time_hold_neither_loads_nor_exit(self):
        server = self.serve_slowly(upload_delay=20)
        # Far more than the server takes while they compile and in one timeout after that. Only a program that
        # waits for it gets them all uploaded.
        kernels = [f"k{i}" for i in range(500)]
        code = self.library("libmany.so", one=fatbin(ptx_image(*kernels)))
        steps = ("init", f"open={code}", "load=one", *(f"kernel={name}" for name in kernels))

        log = self.run_steps(*steps, env={"KPACK_REMOTE_TIMEOUT": "25000"})
        self.assertRegex(log, "warning: not writing to .* in time")
        self.assertGreater(len(server.taken), 0)
        self.assertLess(len(server.taken), len(kernels))
        self.assertEqual(self.compiled(*steps, env={"KPACK_REMOTE": ""}), [])

    def test_such_uploads_do_not_hold_a_program_that_releases_its_loader(self):
        if IS_SANITIZED:
            self.skipTest("Python cannot load a library that was built with a sanitizer")
        server = self.serve_slowly(upload_delay=6)
        count = 500
        package = self.package("k", count, 0)
        program = f"""import gc, kpack
package = kpack.Loader().open("{package}")
for i in range({count}):
    package.kernel(f"k{{i}}")
del package
gc.collect()"""
        env = {"KPACK_REMOTE_TIMEOUT": "10000", "KPACK_ROOT": str(BUILD), "PYTHONPATH": str(SOURCE / "python")}
        log = self.execute(sys.executable, "-c", program, env=env).stderr
        self.assertRegex(log, "warning: not writing to .* in time")
        self.assertGreater(len(server.taken), 0)
        self.assertLess(len(server.taken), count)
