"""Remote caches, on real servers that each test starts on loopback."""

import itertools
import re
import signal
import socket
import threading
from contextlib import ExitStack

import servers
from adapter_fixture import fatbin, ptx_image
from kpack_test import BUILD, compiled_in
from process_fixture import ProcessTest, is_compiling
from servers import HOST


class RemoteTest(ProcessTest):
    def setUp(self):
        super().setUp()
        if not (BUILD / "lib/libkpack_remote.so").exists():
            self.skipTest("the plug-in was not built")
        self.stack = ExitStack()
        self.addCleanup(self.stack.close)
        self.caches = itertools.count()
        for name in ("fleet", "other"):
            self.execute("openssl", "genpkey", "-algorithm", "ed25519", "-out", f"{name}.pem")
            self.execute("openssl", "pkey", "-in", f"{name}.pem", "-pubout", "-out", f"{name}.pub")
        self.environment = {name: value for name, value in self.environment.items() if not name.startswith("AWS_")}
        # A loaded machine must not pass for a slow server.
        self.environment |= {"KPACK_REMOTE_KEY_FILE": "fleet.pem", "KPACK_REMOTE_TIMEOUT": "30000", "no_proxy": HOST}
        self.code = self.library("libk.so", one=fatbin(ptx_image("a", "b", "c")))

    def serve(self, server, scheme, *arguments, **options):
        self.port, self.server = self.stack.enter_context(server(self.folder, *arguments, **options))
        self.environment["KPACK_REMOTE"] = f"{scheme}{HOST}:{self.port}"

    def replica(self, **env):
        """Runs with an empty disk, and returns the kernels that it compiled and its warnings."""
        steps = ("init", f"open={self.code}", "load=one", "kernel=a", "kernel=b", "kernel=c")
        self.log = self.run_steps(*steps, env={"KPACK_CACHE_DIR": f"cache{next(self.caches)}"} | env)
        return "".join(compiled_in(self.log)), re.findall("warning: (.*)", self.log)

    def fill_and_read(self):
        self.assertEqual(self.warm(self.code), (3, 3, 0, 0))
        self.assertEqual(self.replica(KPACK_REMOTE_KEY_FILE="fleet.pub"), ("", []))
        self.assertEqual(self.replica(KPACK_REMOTE="", KPACK_CACHE_DIR="cache0"), ("", []))

    def costs_one_warning(self, cause, **env):
        compiled, warnings = self.replica(**env)
        self.assertEqual((compiled, len(warnings)), ("abc", 1), self.log)
        self.assertRegex(warnings[0], cause)

    def keeps_secret(self, secret, **env):
        self.replica(KPACK_LOG="trace", **env)
        doctor = self.kpack("doctor", env=env, status=1)
        self.assertNotIn(secret, self.log + doctor.stdout + doctor.stderr)


class Redis(RemoteTest):
    def ask(self, *command):
        return self.execute("redis-cli", "-h", HOST, "-p", self.port, *command).stdout.split()

    def test_entries_arrive_in_a_batch_in_their_database_and_expire(self):
        self.serve(servers.redis, "redis://")
        self.environment |= {"KPACK_REMOTE": self.environment["KPACK_REMOTE"] + "/2", "KPACK_REMOTE_EXPIRY": "2d"}
        self.fill_and_read()
        key = self.ask("-n", 2, "keys", "kpack:v1:" + "?" * 32)[0]
        self.assertAlmostEqual(int(self.ask("-n", 2, "ttl", key)[0]), 2 * 86400, delta=600)
        package = self.package("k", 25, 1)
        self.warm(package)
        self.ask("config", "resetstat")
        self.assertEqual(
            self.warm(package, env={"KPACK_CACHE_DIR": "new", "KPACK_REMOTE_READ_ONLY": "1"}), (25, 0, 25, 0)
        )
        self.assertLess(int(re.search(r"total_reads_processed:(\d+)", " ".join(self.ask("info", "stats")))[1]), 8)

    def test_tls_and_a_password(self):
        self.serve(servers.redis, "rediss://:p%40ss-secret@", "--requirepass", "p@ss-secret", tls=True)
        self.costs_one_warning("certificate")
        self.environment["KPACK_REMOTE_CA_FILE"] = "server.crt"
        self.fill_and_read()
        self.costs_one_warning("WRONGPASS", KPACK_REMOTE_TOKEN="old-secret")
        self.keeps_secret("secret", KPACK_REMOTE_TOKEN="old-secret")
        self.keeps_secret("secret", KPACK_REMOTE=f"redis://:my/secret#x@{HOST}:{self.port}")

    def test_eight_cold_replicas_compile_each_unit_once_between_them_and_outlive_one(self):
        self.serve(servers.redis, "redis://")
        for name, is_killed in (("whole", False), ("killed", True)):
            package = self.package(name, 24, 700)
            children = [self.start(package, KPACK_CACHE_DIR=f"{name}{i}", KPACK_JOBS="1") for i in range(8)]
            self.release(*children)
            if is_killed:
                self.until(lambda: len(self.ask("keys", "kpack:v1:" + "?" * 32)) >= 30)
                victim = next(child for _ in range(10000) for child in children if is_compiling(child))
                victim.kill()
                children.remove(victim)
            reports = [self.finish(child) for child in children]
            self.assertEqual({report["compiled"] + report["cached"] for report in reports}, {24})
            counts = [report["compiled"] for report in reports]
            self.assertTrue(sum(counts) <= 24 and max(counts) < 24 and (is_killed or sum(counts) == 24), counts)

    def test_a_full_server_is_still_read(self):
        self.serve(servers.redis, "redis://")
        self.warm(self.code, "--kernel", "c")
        self.ask("config", "set", "maxmemory", "1")
        compiled, warnings = self.replica()
        self.assertEqual((compiled, len(warnings)), ("ab", 1))
        self.assertIn("OOM", warnings[0])
        self.assertIn("not filled", self.error("warm", self.code, "--device", "sm_90"))

    def test_one_that_is_stopped_or_gone(self):
        self.serve(servers.redis, "redis://")
        self.server.send_signal(signal.SIGSTOP)
        self.costs_one_warning("did not answer in time", KPACK_REMOTE_TIMEOUT="")
        self.server.kill()
        self.server.wait()
        self.costs_one_warning("connect")


class Http(RemoteTest):
    def objects(self):
        return sorted(self.folder.glob("www/v1/*/*"), key=lambda path: path.stat().st_size)[-3:]

    def test_tls_and_a_bearer_token(self):
        self.serve(
            servers.nginx, "https://", 'if ($http_authorization != "Bearer top-secret") { return 401; }', tls=True
        )
        self.environment |= {"KPACK_REMOTE_CA_FILE": "server.crt", "KPACK_REMOTE_TOKEN": "top-secret"}
        self.fill_and_read()
        self.costs_one_warning("status 401", KPACK_REMOTE_TOKEN="old-secret")
        self.keeps_secret(
            "secret", KPACK_REMOTE_TOKEN="old-secret", KPACK_REMOTE=self.environment["KPACK_REMOTE"] + "/?s=secret"
        )

    def test_a_replica_uploads_in_the_background_unless_it_only_reads(self):
        self.serve(servers.nginx, "http://")
        for env in ({"KPACK_REMOTE_READ_ONLY": "1"}, {"KPACK_REMOTE_KEY_FILE": "fleet.pub"}):
            self.assertEqual(self.replica(**env), ("abc", []))
        self.assertNotIn("PUT", (self.folder / "access.log").read_text())
        self.assertEqual([self.replica(), self.replica()], [("abc", []), ("", [])])

    def test_warm_fills_it_for_each_gpu_also_from_the_local_cache(self):
        self.serve(servers.nginx, "http://")
        self.warm(self.code, env={"KPACK_REMOTE": ""})
        self.assertEqual(self.json("warm", self.code, "--device", "H100,L4")["compiled"], 3)
        for gpu in ("90", "89"):
            self.assertEqual(self.replica(FAKE_CUDA_DEVICES=gpu), ("", []))

    def test_truncated_swapped_and_forged_entries_are_misses_and_are_replaced(self):
        self.serve(servers.nginx, "http://")
        self.warm(self.code)
        first, second, third = self.objects()
        first.write_bytes(first.read_bytes()[:-100])
        second.write_bytes(third.read_bytes())
        third.write_bytes(third.read_bytes()[:-64] + bytes(64))
        self.costs_one_warning("damaged, or not signed")
        self.assertEqual(self.replica(), ("", []))
        self.costs_one_warning("not signed by a key", KPACK_REMOTE_KEY_FILE="other.pub")
        both = "\ufeff# keys\n" + (self.folder / "other.pub").read_text() + (self.folder / "fleet.pub").read_text()
        self.assertEqual(
            self.replica(KPACK_REMOTE_KEY_FILE=str(self.write("both.pub", both.replace("\n", " \r\n")))), ("", [])
        )

    def test_doing_without_a_key_takes_an_opt_in(self):
        self.serve(servers.nginx, "http://")
        self.costs_one_warning("KPACK_REMOTE_UNSIGNED=1", KPACK_REMOTE_KEY_FILE="")
        self.costs_one_warning(
            "Ed25519", KPACK_REMOTE_KEY_FILE=str(self.write("junk.pem", "junk")), KPACK_REMOTE_UNSIGNED="1"
        )
        self.costs_one_warning("must start with", KPACK_REMOTE="ftp://example.invalid")
        self.assertEqual((self.folder / "access.log").read_text(), "")
        unsigned = {"KPACK_REMOTE_KEY_FILE": "", "KPACK_REMOTE_UNSIGNED": "1"}
        self.assertEqual([self.replica(**unsigned), self.replica(**unsigned)], [("abc", []), ("", [])])
        self.costs_one_warning("not signed", KPACK_REMOTE_KEY_FILE="fleet.pub")

    def test_one_that_is_full_overloaded_slow_or_another_kind(self):
        rules = "location /full { if ($request_method = PUT) { return 507; } } location /busy { return 503; }"
        rules += "location /cdn { return 403 '<Error><Code>AccessDenied</Code></Error>'; }"
        self.serve(servers.nginx, "http://", rules)
        url = self.environment["KPACK_REMOTE"]
        self.costs_one_warning("not writing .* 507", KPACK_REMOTE=f"{url}/full")
        self.costs_one_warning("not using .* 503", KPACK_REMOTE=f"{url}/busy")
        self.assertEqual((self.folder / "access.log").read_text().count("/busy"), 2)  # One request, tried twice.
        self.assertEqual(self.replica(KPACK_REMOTE=f"{url}/cdn", KPACK_REMOTE_READ_ONLY="1"), ("abc", []))
        self.costs_one_warning("protocol|closed", KPACK_REMOTE=url.replace("http", "redis"))
        with servers.delayed(self.port, 0.25) as port:
            self.costs_one_warning("too slow|in time", KPACK_REMOTE=f"http://{HOST}:{port}", KPACK_REMOTE_TIMEOUT="")

    def test_one_that_hangs_up_half_way(self):
        listener = self.stack.enter_context(socket.create_server((HOST, 0)))

        def answer():
            with listener.accept()[0] as client:
                client.recv(4096)
                client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\nhalf")

        threading.Thread(target=answer, daemon=True).start()
        self.costs_one_warning("partial", KPACK_REMOTE=f"http://{HOST}:{listener.getsockname()[1]}")


class S3(RemoteTest):
    def test_signed_requests_a_wrong_secret_and_a_missing_bucket(self):
        if not (servers.PROGRAMS / "weed").exists():
            self.skipTest("installing SeaweedFS takes micromamba")
        self.serve(servers.seaweedfs, "http://")
        endpoint = {"AWS_ENDPOINT_URL": self.environment["KPACK_REMOTE"], "KPACK_REMOTE": "s3://kernels/fleet-1/"}
        self.environment |= servers.S3_KEYS | endpoint
        self.fill_and_read()
        self.costs_one_warning("403 SignatureDoesNotMatch", AWS_SECRET_ACCESS_KEY="old-secret")
        self.keeps_secret("secret", AWS_SECRET_ACCESS_KEY="old-secret")
        self.costs_one_warning("404 NoSuchBucket", KPACK_REMOTE="s3://absent")
