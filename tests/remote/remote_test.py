"""Remote caches, on real servers that each test starts on loopback."""

import re
import signal
import ssl
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import servers
from adapter_fixture import SCRIPTED, fatbin, ptx_image
from kpack_test import compiled_in
from process_fixture import is_compiling
from remote_fixture import RemoteTest
from servers import HOST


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

    def test_nothing_is_written_after_a_failed_greeting_and_database_0_needs_no_select(self):
        self.serve(servers.redis, "redis://")
        url = self.environment["KPACK_REMOTE"]
        self.ask("acl", "setuser", "fleet", "on", ">right", "~kpack:*", "+get", "+set", "+pexpire")
        fleet = url.replace("//", "//fleet@")
        self.doctor(1, KPACK_REMOTE=f"{url}/99")
        self.doctor(1, KPACK_REMOTE=fleet, KPACK_REMOTE_TOKEN="wrong")
        self.doctor(0, KPACK_REMOTE=f"{url}?db=3")
        self.assertEqual((self.ask("dbsize"), self.ask("-n", 3, "dbsize")), (["0"], ["1"]))
        self.doctor(0, KPACK_REMOTE=f"{fleet}/0", KPACK_REMOTE_TOKEN="right")

    def test_tls_and_a_password(self):
        self.serve(servers.redis, "rediss://:p%40ss-secret@", "--requirepass", "p@ss-secret", tls=True)
        self.costs_one_warning("certificate")
        self.environment["KPACK_REMOTE_CA_FILE"] = "server.crt"
        self.fill_and_read()
        self.costs_one_warning("denied access with WRONGPASS", KPACK_REMOTE_TOKEN="old-secret")
        self.assertEqual(set(self.counts()), {"denials"})
        self.assertEqual(self.doctor(1, KPACK_REMOTE_TOKEN="old-secret")["outcome"], "denied")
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
        self.assertEqual(set(self.counts()), {"timeouts"})
        self.assertEqual(self.doctor(1, KPACK_REMOTE_TIMEOUT="")["outcome"], "timeout")
        self.server.kill()
        self.server.wait()
        self.costs_one_warning("connect", KPACK_METRICS_FILE="m.prom")
        self.assertEqual(set(self.counts()), {"errors"})
        self.assertRegex((self.folder / "m.prom").read_text(), r"kpack_remote_errors_total\{.*\} [12]")

    def test_a_lease_that_never_ends_is_passed_over(self):
        self.serve(servers.redis, "redis://")
        self.warm(self.code, "--kernel", "a")
        for key in self.ask("keys", "kpack:v1:" + "?" * 32):
            self.ask("del", key)
            self.ask("set", f"{key}:lease", "stuck")
        self.costs_one_warning("waited .* holds a lease")

    def test_time_behind_a_background_lease_does_not_shorten_the_wait_for_an_urgent_one(self):
        self.serve(servers.redis, "redis://")
        self.warm(self.code, "--kernel", "a")
        (key,) = self.ask("keys", "kpack:v1:" + "?" * 32)
        self.ask("rename", key, "upload")
        self.ask("set", f"{key}:lease-background", "slow")
        # A program's next run wants in the background what this one has used.
        steps, own = ("init", f"open={self.code}", "load=one"), {"KPACK_CACHE_DIR": "own"}
        self.run_steps(*steps, "kernel=a", env=own | {"KPACK_REMOTE": ""})
        (entry,) = (self.folder / "own").rglob(f"*{key[-30:]}*")
        entry.unlink()
        with self.paused(*steps, "pause", "kernel=a", env=own) as child:
            self.wait_for_status("elsewhere")
            time.sleep(9)  # Longer than anybody waits for an urgent lease.
            self.ask("set", f"{key}:lease", "prompt")
            self.release(child)
            self.until(lambda: self.status()["needed"]["total"])
            time.sleep(0.5)
            self.ask("rename", "upload", key)
        self.assertEqual((child.returncode, compiled_in(self.log), "warning" in self.log), (0, [], False), self.log)

    def test_32_replicas_of_which_8_are_killed_compile_no_unit_more_than_twice(self):
        self.serve(servers.redis, "redis://")
        package = self.package("k", 40, 300)
        children = [self.start(package, KPACK_CACHE_DIR=f"c{i}", KPACK_JOBS="1", KPACK_LOG="info") for i in range(32)]
        self.release(*children)
        victims = []
        for _ in range(8):
            victims.append(next(child for _ in range(10000) for child in children if is_compiling(child)))
            victims[-1].kill()
            children.remove(victims[-1])
        compiled = [name for victim in victims for name in compiled_in(victim.communicate()[1])]
        for child in children:
            report = self.finish(child)
            self.assertEqual(report["compiled"] + report["cached"], 40)
            compiled += compiled_in(self.log)
        self.assertEqual(len(set(compiled)), 40)
        self.assertLessEqual(max(compiled.count(name) for name in compiled), 2)

    def test_replicas_that_guess_compile_no_unit_more_than_twice(self):
        self.serve(servers.redis, "redis://")
        names = [f"_Z4gemmILi{size}ELb{check}EEvPj" for size in range(8, 14) for check in (0, 1)]
        self.code = self.library("libk.so", one=fatbin(ptx_image(*names, steps=600)))
        steps = ("init", f"open={self.code}", "load=one", *(f"kernel={name}" for name in names[:4]))

        def replica(number):
            own = {"KPACK_CACHE_DIR": f"c{number}", "KPACK_STATUS_FILE": "", "KPACK_GUESSES": "auto", "KPACK_JOBS": "8"}
            own["KPACK_TRACE"] = f"trace{number}.json"
            return compiled_in(self.kpack("run", "--", SCRIPTED, *steps, env=own).stderr)

        with ThreadPoolExecutor(8) as pool:
            counts = Counter(name for compiled in pool.map(replica, range(8)) for name in compiled)
        self.assertIn('"cat":"guess"', "".join(trace.read_text() for trace in self.folder.glob("trace*.json")))
        self.assertGreaterEqual(len(counts), 4)
        self.assertLessEqual(max(counts.values()), 2, counts)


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

    def test_s3_trusts_the_certificates_that_amazons_tools_do(self):
        self.serve(servers.nginx, "https://", tls=True)
        self.environment |= {"AWS_ENDPOINT_URL": self.environment["KPACK_REMOTE"], "KPACK_REMOTE": "s3://kernels"}
        self.environment |= servers.S3_KEYS
        self.costs_one_warning("certificate")
        self.doctor(0, AWS_CA_BUNDLE="server.crt")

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
        self.assertIn((self.folder / "access.log").read_text().count("/busy"), (3, 6))  # The list, and perhaps a unit.
        self.costs_one_warning("denied access to every object", KPACK_REMOTE=f"{url}/cdn", KPACK_REMOTE_READ_ONLY="1")
        self.costs_one_warning("protocol|closed", KPACK_REMOTE=url.replace("http", "redis"))
        with servers.delayed(self.port, 0.4) as port:
            self.costs_one_warning("too slow|in time", KPACK_REMOTE=f"http://{HOST}:{port}", KPACK_REMOTE_TIMEOUT="")

    def test_a_large_bundle_of_certificates_serves_a_whole_batch(self):
        self.serve(servers.nginx, "https://", tls=True)
        system = Path(ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt").read_text()
        self.environment["SSL_CERT_FILE"] = str(
            self.write("bundle.crt", system + (self.folder / "server.crt").read_text())
        )
        package = self.package("k", 40, 1)
        self.warm(package)
        self.assertEqual(self.warm(package, env={"KPACK_CACHE_DIR": "new"}), (40, 0, 40, 0))

    def test_strict_webdav_is_given_its_folders(self):
        rules = "location /dav { dav_methods PUT MKCOL; create_full_put_path off; error_page 500 =409 @conflict; }"
        self.serve(servers.nginx, "http://", rules + "location @conflict { return 409; }")
        self.environment["KPACK_REMOTE"] += "/dav"
        self.fill_and_read()
        self.assertIn("MKCOL /dav/v1/", (self.folder / "access.log").read_text())

    def test_doctor_writes_and_reads(self):
        self.serve(servers.nginx, "http://", "location /void { if ($request_method = PUT) { return 201; } }")
        reader = {"KPACK_REMOTE_KEY_FILE": "fleet.pub"}
        self.assertEqual([self.doctor(0, **env)["outcome"] for env in (reader, {}, reader)], ["miss", "ok", "ok"])
        self.assertEqual(self.doctor(1, KPACK_REMOTE_KEY_FILE="other.pub")["outcome"], "bad_signature")
        self.assertEqual(self.doctor(1, KPACK_REMOTE=self.environment["KPACK_REMOTE"] + "/void")["outcome"], "error")


class WorkingSets(RemoteTest):
    def setUp(self):
        super().setUp()
        self.serve(servers.nginx, "http://")
        self.environment["KPACK_GUESSES"] = "0"

    def with_server_gone_after(self, hits, *kernels, **env):
        """What a new replica compiles if it has had that many hits before it asks for anything."""
        steps = ("init", "pause", f"open={self.code}", "load=one", *(f"kernel={name}" for name in kernels))
        cache = self.folder / "new"
        with self.paused(*steps, env={"KPACK_CACHE_DIR": str(cache), "KPACK_REMOTE_KEY_FILE": "fleet.pub"} | env):
            self.until(lambda: len(list(cache.glob("v1/*/*.kpe"))) > hits)  # One is the mark of the list.
            self.server.kill()
        self.assertEqual(self.status()["remote"]["hits"], hits)
        return compiled_in(self.log)

    def use(self, *kernels, **env):
        steps = ("init", f"open={self.code}", "load=one", *(f"kernel={name}" for name in kernels))
        self.run_steps(*steps, env={"KPACK_CACHE_DIR": f"cache{next(self.caches)}"} | env)

    def test_what_other_replicas_have_used_arrives_before_it_is_asked_for(self):
        self.use("a")
        self.use("c")
        self.use("b", KPACK_REMOTE_PROGRAM="another")
        self.use("b", FAKE_CUDA_DEVICES="89")
        self.assertEqual(self.with_server_gone_after(4, "a", "b", "c"), ["b"])  # With the plan and the variables.

    def test_replicas_that_run_together_keep_each_others_lines(self):
        steps = ("init", f"open={self.code}", "load=one", "kernel=a", "pause", "kernel=b")
        with self.paused(*steps, env={"KPACK_CACHE_DIR": "first"}):
            self.use("c", KPACK_STATUS_FILE="")
        self.assertEqual(self.with_server_gone_after(5, "a", "b", "c"), [])

    def test_it_leaves_out_the_plans_of_modules_that_were_only_guessed_in(self):
        self.code = self.library(
            "libk.so",
            one=fatbin(ptx_image("a", steps=1500)),
            later=fatbin(ptx_image("b")),
            **{f"unused{i}": fatbin(ptx_image(f"c{i}")) for i in range(3)},
        )
        steps = ("init", f"open={self.code}", "load=one", "kernel=a", "pause", "load=later", "kernel=b")
        trace = self.folder / "trace.json"
        with self.paused(*steps, env={"KPACK_GUESSES": "auto", "KPACK_JOBS": "16", "KPACK_TRACE": str(trace)}):
            self.until(lambda: trace.read_text().count('"cat":"scan"') == 5)
        self.assertEqual(self.with_server_gone_after(5, "a"), [])  # Two kernels, their plans, and the variables.

    def test_warm_publishes_a_profile_for_the_program_that_is_named(self):
        self.warm(self.code, "--profile", self.write("p", "a\nb\n"), env={"KPACK_REMOTE_PROGRAM": "server"})
        self.assertEqual(self.with_server_gone_after(3, "a", "b", KPACK_REMOTE_PROGRAM="server"), [])

    def test_a_list_that_is_up_to_date_is_not_written_and_a_warm_disk_asks_nothing(self):
        self.use("a", "b")
        log = self.folder / "access.log"
        log.write_text("")
        self.use("a", "b", KPACK_CACHE_DIR="disk")
        self.assertNotIn("PUT", log.read_text())
        log.write_text("")
        self.use("a", "b", KPACK_CACHE_DIR="disk")
        self.assertEqual(log.read_text(), "")

    def test_a_list_that_could_not_be_fetched_is_fetched_by_the_next_run(self):
        self.use("a", "b")
        self.use("a", KPACK_CACHE_DIR="disk", KPACK_REMOTE=f"http://{servers.HOST}:{servers.free_ports(1)[0]}")
        log = self.folder / "access.log"
        log.write_text("")
        self.use("a", KPACK_CACHE_DIR="disk")
        self.assertIn("GET", log.read_text())

    def test_it_serves_with_no_local_cache_and_a_forged_list_is_ignored(self):
        self.use("a", "b", "c")
        self.assertEqual(self.replica(KPACK_CACHE_DISABLE="1"), ("", []))
        self.use("a", KPACK_REMOTE_KEY_FILE="other.pem")
        self.use("a", KPACK_REMOTE_READ_ONLY="1")
        self.assertEqual(self.counts(), {"bad_signatures": 3})  # The list, the kernel and the variables.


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
        anonymous = {"AWS_ACCESS_KEY_ID": "", "KPACK_REMOTE_KEY_FILE": "fleet.pub"}
        self.costs_one_warning("denied access to every object.*anonymous", **anonymous)
        self.assertEqual(self.doctor(1, **anonymous)["outcome"], "denied")
        self.environment["KPACK_REMOTE"] = "s3://kernels/a%20b+c/%C3%A9"
        self.assertEqual([self.doctor(0)[key] for key in ("outcome", "credentials")], ["ok", "AWS_ACCESS_KEY_ID"])
