"""Object stores with rules of their own, and what one loader asks of a store over its life."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from kpack_test import BUILD, compiled_in
from remote_fixture import RemoteTest
from servers import HOST, S3_KEYS


class Store(ThreadingHTTPServer):
    """It keeps objects in memory. `rule` sees each request first, and may give a status and headers in its place."""

    request_queue_size = 128

    def __init__(self, rule):
        super().__init__((HOST, 0), StoreHandler)
        self.url = f"http://{HOST}:{self.server_port}"
        self.rule = rule
        self.objects = {}
        self.requests = []  # The method, the path and the authorisation of each.
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()


class StoreHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def answer(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, self.headers["Authorization"]))
        if ruling := self.server.rule(self):
            self.answer(*ruling)
        elif self.command == "PUT":
            self.server.objects[self.path] = body
            self.answer(200)
        elif self.path in self.server.objects:
            self.answer(200, body=self.server.objects[self.path])
        else:
            self.answer(404)

    do_GET = do_PUT = serve


class ServiceRules(RemoteTest):
    def store(self, rule=lambda request: None):
        """The last one is the remote cache."""
        server = self.stack.enter_context(Store(rule))
        self.stack.callback(server.shutdown)
        self.environment["KPACK_REMOTE"] = server.url
        return server

    def test_a_store_that_replaces_no_object_takes_the_uploads_of_every_writer(self):
        self.store(lambda request: request.command == "PUT" and request.path in request.server.objects and (403,))
        self.doctor(0)
        self.doctor(0)
        self.fill_and_read()

    def test_uploads_follow_a_redirection_with_credentials_for_the_same_server_only(self):
        self.environment["KPACK_REMOTE_TOKEN"] = "secret"
        back = self.store()
        self.store(lambda request: (307, {"Location": back.url + request.path}))
        self.fill_and_read()
        self.assertEqual({authorisation for method, _, authorisation in back.requests if method == "PUT"}, {None})

        moved = self.store(lambda request: "/new/" not in request.path and (308, {"Location": "/new" + request.path}))
        self.doctor(0)
        self.assertEqual({authorisation for *_, authorisation in moved.requests}, {"Bearer secret"})

    def test_the_bucket_is_in_the_host_name_if_the_profile_says_so(self):
        proxy = self.store()
        self.environment |= S3_KEYS | {"AWS_ENDPOINT_URL": "http://store.invalid", "KPACK_REMOTE": "s3://kernels"}
        for style, start in (("virtual", "http://kernels.store.invalid/"), ("auto", "http://store.invalid/kernels/")):
            self.write(".aws/config", f"[default]\ns3 =\n  addressing_style = {style}\n")
            proxy.requests.clear()
            self.doctor(0, http_proxy=proxy.url)
            self.assertEqual({path[: len(start)] for _, path, _ in proxy.requests}, {start})

    def test_a_loader_with_no_disk_gets_the_same_entry_as_often_as_it_needs_it(self):
        self.store()
        package = self.package("k", 1, 1)
        self.warm(package)
        env = {"HOW": "open-twice", "PACKAGE": package, "KPACK_CACHE_DISABLE": "1"}
        self.assertEqual(compiled_in(self.execute(BUILD / "bin/lifecycle", env=env).stderr), [])

    def test_a_fork_does_not_wait_for_an_upload(self):
        has_upload, has_forked = threading.Event(), threading.Event()

        def hold_uploads(request):
            if request.command == "PUT":
                has_upload.set()
                has_forked.wait()

        self.store(hold_uploads)
        self.stack.callback(has_forked.set)
        env = {"HOW": "fork-on-request", "PACKAGE": self.package("k", 2, 1), "KPACK_ISOLATION": "process"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = BUILD / "bin/lifecycle"
        with subprocess.Popen(command, env=self.environment | env, cwd=self.folder, text=True, **pipes) as child:
            self.assertTrue(has_upload.wait(60))
            print(file=child.stdin, flush=True)
            self.assertEqual(child.stdout.readline(), "forked\n")
            has_forked.set()
            self.assertNotIn(
                "warning", child.communicate("\n")[1]
            )  # An upload that was waited for would have timed out.
