"""kpack.dll and kpack.exe under Wine, with NVIDIA's ptxas.exe and the fake driver."""

import json
import os
import shutil
import signal
import zipfile

from adapter_fixture import fatbin, link_pieces, ptx_image
from kpack_test import SOURCE, compiled_in, run_on_terminal
from retarget_fixture import entries_of, pe_image, pe_wrappers
from wine_fixture import LONG_COMPILE, PREFIX, PROGRAMS, TIME_TO_DIE, WINDOWS_TOOL, WineTest, on_windows

NO_COMPILER = {"KPACK_PTXAS": "none"}


class Starts(WineTest):
    def test_a_cold_start_compiles_what_it_uses_and_a_warm_one_nothing(self):
        package = self.package("a", "b", "c")
        self.assertEqual(compiled_in(self.launch(package, "a", "c")), ["a", "c"])
        self.assertEqual(compiled_in(self.launch(package, "a", "c")), [])

    def test_a_damaged_entry_is_compiled_again(self):
        package = self.package("a")
        self.launch(package, "a")
        (entry,) = self.windows_cache.rglob("*.kpe")
        entry.write_bytes(entry.read_bytes()[:-9])
        log = self.launch(package, "a")
        self.assertIn("is damaged", log)
        self.assertEqual(compiled_in(log), ["a"])
        self.assertEqual(compiled_in(self.launch(package, "a")), [])

    def test_without_ptxas_the_driver_compiles_and_the_tool_says_what_to_install(self):
        package = self.package("a")
        log = self.launch(package, "a", env=NO_COMPILER | {"CUDA_DISABLE_PTX_JIT": ""})
        self.assertEqual(compiled_in(log), ["a"])
        said = self.wine(WINDOWS_TOOL, "warm", "--device", "sm_86", package, env=NO_COMPILER, status=1).stderr
        self.assertIn("pip install nvidia-cuda-nvcc", said)

    def test_refused_ptx_is_reported_with_its_line(self):
        source = self.write("bad.ptx", ptx_image("a", extra="no.such %s;\n")[3])
        said = self.wine(WINDOWS_TOOL, "warm", "--device", "sm_90", source.name, status=1).stderr
        self.assertIn("in: no.such %s;", said)

    def test_the_driver_comes_from_the_system_folder_only(self):
        for name in ("host.exe", "kpack.dll"):
            shutil.copy(PROGRAMS / name, self.folder)
        shutil.copy(PROGRAMS / "kpack.dll", self.folder / "nvcuda.dll")
        self.assertEqual(self.wine("host.exe", "launch", self.package("a"), "a").stdout.split(), ["a"])

    def test_nothing_waits_under_the_loader_lock_or_at_exit(self):
        package = self.package("slow", steps=LONG_COMPILE)
        for how in ("exit", "unload"):
            with self.subTest(how):
                result = self.wine(PROGRAMS / "host.exe", how, package)
                self.assertEqual(result.stdout.split(), ["ending"])
                self.assertEqual(compiled_in(result.stderr), ["early"] if how == "exit" else [])
                self.until(lambda: not self.compilers(), TIME_TO_DIE)
        # With its early kernel cached, the DLL is unloaded just as the first compile of the process begins.
        for _ in range(20):
            child = self.start(PROGRAMS / "host.exe", "unload", package)
            self.assertEqual(child.communicate(timeout=60)[0].split(), ["ending"])


class Processes(WineTest):
    def test_sixteen_at_once_compile_each_unit_once(self):
        package = self.package(*"abcdef", steps=200)
        reports = []
        for child in [self.start_warm(package) for _ in range(16)]:
            output, log = child.communicate(timeout=600)
            self.assertEqual(child.returncode, 0, log)
            reports.append(json.loads(output))
        self.assertEqual({report["compiled"] + report["cached"] for report in reports}, {6})
        self.assertEqual(sum(report["compiled"] for report in reports), 6)

    def test_a_killed_host_takes_its_compiler_and_its_lease_with_it(self):
        package = self.package("slow", steps=LONG_COMPILE)
        first = self.start_warm(package)
        (orphan,) = self.until(self.compilers)
        second = self.start_warm(package)
        first.kill()
        self.until(lambda: orphan not in self.compilers(), TIME_TO_DIE)
        (taken_over,) = self.until(self.compilers)
        os.kill(taken_over, signal.SIGKILL)
        output, log = second.communicate(timeout=600)
        self.assertEqual(json.loads(output)["failed"], 1)
        self.assertRegex(log, "slow.*the compiler crashed")
        self.assertNotIn("has stopped", log)

    def test_status_knows_a_live_process_from_a_dead_one(self):
        env = {"KPACK_STATUS_FILE": "status\\%p.json"}
        child = self.start_warm(self.package("slow", steps=LONG_COMPILE), env=env)
        self.until(lambda: self.windows_json("status", env=env)["processes"])
        child.kill()
        self.until(lambda: not self.windows_json("status", env=env)["processes"])


class Files(WineTest):
    def test_a_seed_from_linux_hits_with_ptxas_and_without(self):
        package = self.package("a", "b")
        self.kpack("warm", "--device", "sm_90", "--seed", "seed", package)
        seed = {"KPACK_CACHE_SEED_DIRS": "C:\\absent;" + on_windows(self.folder / "seed")}
        for env in ({}, NO_COMPILER):
            self.assertEqual(compiled_in(self.launch(package, "a", "b", env=seed | env)), [])

    def test_a_seed_from_windows_hits_on_linux(self):
        package = self.package("a", "b")
        self.assertEqual(self.windows_warm("--seed", "seed", package), (2, 0))
        self.assertEqual(self.warm(package, env={"KPACK_CACHE_SEED_DIRS": "seed"}), (2, 0, 2, 0))

    def test_packages_exports_and_profiles_move_both_ways(self):
        package = self.package("a", "b")
        self.wine(WINDOWS_TOOL, "build", "-o", "w.kpk", ".\\k.ptx")
        self.assertEqual((self.folder / "w.kpk").read_bytes(), (self.folder / package).read_bytes())
        self.warm(package)
        self.kpack("cache", "export", "linux.kpx")
        self.wine(WINDOWS_TOOL, "cache", "import", "linux.kpx")
        self.assertEqual(compiled_in(self.launch(package, "b", env={"KPACK_RECORD": "used.txt"})), [])
        self.wine(WINDOWS_TOOL, "cache", "export", "windows.kpx")
        self.kpack("cache", "clear")
        self.kpack("cache", "import", "windows.kpx")
        self.assertEqual(self.warm("w.kpk", "--profile", "used.txt"), (1, 0, 1, 0))
        self.write("notepad.txt", "a\r\n".encode("utf-16"))
        self.assertEqual(self.windows_warm(package, "--profile", "notepad.txt"), (0, 1))

    def test_the_released_samples_open(self):
        released = SOURCE / "tests/released/v1"
        self.wine(WINDOWS_TOOL, "verify", on_windows(released / "sample.kpk"))
        self.wine(WINDOWS_TOOL, "cache", "import", on_windows(released / "sample.kpx"))
        self.assertEqual(len(list(self.windows_cache.rglob("*.kpe"))), 2)

    def test_paths_may_be_unicode_long_or_on_a_share(self):
        share = PREFIX / "dosdevices/unc/server" / self.folder.name
        share.parent.mkdir(parents=True, exist_ok=True)
        share.symlink_to(self.folder)
        self.addCleanup(share.unlink)
        contents = pe_image([fatbin(ptx_image("a"))])
        long = "/".join(["x" * 100] * 3)
        for local, name in (("é 核 🙂", "é 核 🙂"), (long, long), ("unc", rf"\\server\{share.name}\unc")):
            with self.subTest(name[:20]):
                self.write(f"{local}/in/k.dll", contents)
                env = {"KPACK_CACHE_DIR": f"{name}\\cache"}
                self.windows_json("retarget", f"{name}\\in", "--device", "sm_90", "-o", f"{name}\\out", env=env)
                self.assertEqual(sorted(os.listdir(self.folder / local)), ["cache", "in", "out"])
                self.kpack("check", f"{local}/out/k.dll", "--device", "sm_90", "--require", "sass")

    def test_the_cache_is_under_local_app_data_by_default(self):
        (cache,) = self.windows_json("doctor", env={"KPACK_CACHE_DIR": ""})["caches"]
        self.assertRegex(cache["directory"], r"^C:/users/[^/]+/AppData/Local/kpack$")


class Tool(WineTest):
    def machine_code(self, path):
        """The instructions of each cubin behind each wrapper. The notes of a cubin name the compiler's program."""
        code = []
        for container in pe_wrappers(path.read_bytes()):
            self.write("one.fatbin", container[: 16 + int.from_bytes(container[8:16], "little")])
            code.append((len(entries_of(container)), self.instructions("one.fatbin")))
        return code

    def instructions(self, name):
        tools = {"NVDISASM_PATH": str(SOURCE / ".deps/oracle/nvidia/cu13/bin")}
        cuobjdump = SOURCE / ".deps/cuobjdump/nvidia/cu13/bin/cuobjdump"
        listing = self.execute(cuobjdump, "-sass", "-arch=sm_90", name, env=tools).stdout
        lines = [line for line in listing.splitlines() if "/* 0x" in line or "Function" in line]
        self.assertGreater(len(lines), 8)
        return lines

    def test_a_dll_is_retargeted_to_the_same_machine_code_as_on_linux(self):
        self.write("k.dll", pe_image([fatbin(ptx_image("a", "b", steps=30)), fatbin(ptx_image("c", steps=3))]))
        (device,) = self.windows_json("explain", "k.dll", "--device", "H100")["devices"]
        self.assertIn("kpack retarget", device["cure"])
        self.windows_json("retarget", "k.dll", "--device", "H100", "-o", "windows\\")
        self.assertEqual(self.machine_code(self.folder / "windows/k.dll"), self.machine_code(self.retarget("k.dll")))
        self.wine(WINDOWS_TOOL, "check", "windows", "--device", "H100", "--require", "sass")

    def test_a_device_link_is_made_with_nvidias_dll(self):
        pieces = [self.write(f"{i}.fatbin", piece).name for i, piece in enumerate(link_pieces())]
        self.wine(WINDOWS_TOOL, "build", "-o", "link.kpk", "--arch", "90-real", *pieces)
        self.kpack("check", "link.kpk", "--device", "sm_90", "--require", "sass")
        self.assertEqual(self.windows_json("warm", "--device", "sm_86", "link.kpk")["compiled"], 1)

    def test_a_wheel_is_retargeted_and_leaves_no_temporary_file(self):
        with zipfile.ZipFile(self.folder / "k.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
            wheel.writestr("k/é核.dll", pe_image([fatbin(ptx_image("a"))]))
            wheel.writestr("k-1.dist-info/RECORD", "k/é核.dll,sha256=old,1\n")
        before = set(PREFIX.glob("drive_c/users/*/**/Temp/*"))
        self.windows_json("retarget", "k.whl", "--device", "sm_90", "-o", "fixed\\")
        self.kpack("check", "fixed/k.whl", "--device", "sm_90", "--require", "sass")
        with zipfile.ZipFile(self.folder / "fixed/k.whl") as wheel:
            self.assertTrue(
                wheel.read("k-1.dist-info/RECORD").endswith(b",%d\n" % wheel.getinfo("k/é核.dll").file_size)
            )
        self.until(lambda: set(PREFIX.glob("drive_c/users/*/**/Temp/*")) <= before)

    def test_the_cure_suits_cmd_and_needs_no_adapter(self):
        for name in ("a b/one.dll", "two.dll"):
            self.write(name, pe_image([fatbin(ptx_image("a"))]))
        (device,) = self.windows_json("explain", "a b\\one.dll", ".\\two.dll", "--device", "H100")["devices"]
        self.wine("cmd", "/c", self.write("cure.bat", device["cure"]).name, env={"WINEPATH": on_windows(PROGRAMS)})
        self.kpack("check", "a b/one.dll", "two.dll", "--device", "H100", "--require", "sass")

    def test_run_says_what_to_use_instead(self):
        self.assertIn("kpack retarget", self.wine(WINDOWS_TOOL, "run", "--", "app.exe", status=2).stderr)

    def test_a_console_gets_a_bar(self):
        self.needs_tool()
        package = self.package(*"abcd", steps=1500)
        command = ["wine", WINDOWS_TOOL, "warm", "--device", "sm_90", package]
        environment = self.environment | self.for_wine({"KPACK_LOG": "warn"})
        status, shown = run_on_terminal(command, env=environment, cwd=self.folder)
        self.assertEqual(status, 0, shown)
        self.assertRegex(shown, r"\[[#.-]+\]")
