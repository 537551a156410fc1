"""What inspect, explain, check, warm and verify find in the paths that they are given, and what they make of it."""

import io
import os
import shutil
import tarfile
import zipfile

from adapter_fixture import dll, fatbin, ptx_image
from kpack_test import BUILD, NVCC, TOOL, compiled_in
from retarget_fixture import MAIN, RetargetTest

H100 = ("--device", "H100")


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return file.getvalue()


def tarred(members, compression=""):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=f"w:{compression}") as archive:
        for name, contents in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    return file.getvalue()


def as_zstd(contents):
    """A frame of one uncompressed block."""
    return b"\x28\xb5\x2f\xfd\x00\x38" + (len(contents) << 3 | 1).to_bytes(3, "little") + contents


class SurveyTest(RetargetTest):
    def stalling(self, name, kernel="k"):
        return self.library(name, one=fatbin(ptx_image(kernel)))

    def broken_on_h100(self, name):
        return self.library(name, one=fatbin(self.sass_image(80, "old")))

    def files_in(self, *arguments, **options):
        return [module["file"] for module in self.json("check", *H100, *arguments, **options)["modules"]]

    def with_data(self, name, contents):
        """A program that has `contents` among its constants."""
        source = f'.section .note.GNU-stack,""\n.section .rodata\n.incbin "{self.write("data", contents)}"\n.byte 0\n'
        self.execute("cc", "-o", name, self.write("data.s", source), self.write("empty.c", "int main(void) {}"))
        return name


class Paths(SurveyTest):
    def test_every_command_covers_several_paths_and_folders(self):
        self.stalling("env/lib/liba.so", "a")
        (self.folder / "env/lib64").symlink_to("lib")
        (self.folder / "env/lib/liba.so.1").symlink_to("liba.so")
        (self.folder / "env/up").symlink_to("..")
        (self.folder / "env/linked.so").symlink_to(self.stalling("store/libb.so", "b"))
        self.write("env/w.dll", dll(fatbin(ptx_image("w"))))
        for name, contents in (
            ("MZ.txt", b"MZ" * 99),
            ("i386.so", b"\x7fELF\1\1" + bytes(99)),
            ("page.gz", b"\x1f\x8b"),
        ):
            self.write(f"env/{name}", contents)
        os.mkfifo(self.folder / "env/pipe")
        paths = ("env", self.write_ptx("c.ptx", "c").name, "env/lib/liba.so")
        self.assertEqual(self.files_in(*paths), ["env/lib/liba.so", "env/w.dll", "env/linked.so", "c.ptx"])
        self.assertEqual(self.json("inspect", *paths)["module_count"], 4)
        self.assertEqual(len(self.json("explain", *paths, *H100)["modules"]), 4)
        self.assertEqual(self.json("verify", *paths, *H100)["units"], 4)
        self.assertEqual(self.warm(*paths), (4, 4, 0, 0))
        self.assertEqual(
            self.files_in(*paths, "--exclude", "*.dll", "--exclude", "linked.so"), ["env/lib/liba.so", "c.ptx"]
        )

    def test_a_container_root_is_not_left_through_its_links(self):
        self.stalling("root/usr/lib/libk.so")
        self.broken_on_h100("root/proc/libno.so")
        self.write("root/etc/hosts", "")
        (self.folder / "root/usr/lib/host.so").symlink_to(self.broken_on_h100("libhost.so"))
        self.assertEqual(self.files_in("root"), ["root/usr/lib/libk.so"])

    def test_wheels_conda_packages_tar_files_and_images(self):
        members = {"lib/libk.so": self.stalling("libk.so").read_bytes(), "README": b"text"}
        kinds = {
            "k.whl": (zipped(members), ""),
            "k.conda": (zipped({"pkg-k.tar.zst": as_zstd(tarred(members))}), "pkg-k.tar.zst!"),
            "image.tar": (tarred({"blobs/sha256/0a": tarred(members, "gz")}), "blobs/sha256/0a!"),
            **{f"k.tar.{each}": (tarred(members, each), "") for each in ("gz", "bz2", "xz")},
        }
        for name, (contents, inside) in kinds.items():
            self.write(f"all/{name}", contents)
            self.assertEqual(self.files_in(f"all/{name}"), [f"all/{name}!{inside}lib/libk.so"])
        self.assertEqual(self.json("inspect", "all")["module_count"], len(kinds))
        self.assertEqual(compiled_in(self.kpack("warm", "all", *H100).stderr), ["k"])

    def test_a_members_name_leads_nowhere_and_nothing_is_left_behind(self):
        library = self.stalling("libk.so").read_bytes()
        temporary = self.write("a/b/tmp/keep", "").parent
        self.write("k.tar", tarred({"../../out.so": library, f"{self.folder}/out.so": library, "é\x1b[2J.so": library}))
        self.assertEqual(len(self.files_in("k.tar", env={"TMPDIR": str(temporary)})), 3)
        self.assertEqual([*self.folder.rglob("out.so"), *temporary.iterdir()], [temporary / "keep"])
        self.assertNotIn("\x1b", self.kpack("explain", "k.tar", *H100).stdout)

    def test_archives_have_limits(self):
        nested = zipped({"libk.so": self.stalling("libk.so").read_bytes()})
        for _ in range(3):
            nested = zipped({"in.zip": nested})
        self.assertEqual(len(self.files_in(self.write("deep.zip", nested))), 1)
        self.assertIn("the limit is 4", self.error("inspect", self.write("deep.zip", zipped({"in.zip": nested}))))
        huge = tarfile.TarInfo("zeros")
        huge.size = 2 << 30
        self.assertIn(
            "unpacks to more than 1.0 GiB", self.error("inspect", self.write("k.tar", huge.tobuf() + bytes(2048)))
        )

    def test_no_command_succeeds_beside_a_file_that_it_could_not_read(self):
        library = self.stalling("env/libk.so").read_bytes()
        for name, contents in (
            ("libcut.so", library[:-100]),
            ("cut.whl", zipped({"k.so": library})[:-30]),
            ("cut.tar.gz", tarred({"k.so": library}, "gz")[:-200]),
        ):
            damaged = self.write(f"env/{name}", contents)
            for command in (["check"], ["explain"], ["inspect"], ["verify"], ["warm"], ["warm", "--check"]):
                self.assertIn(f"error: env/{name}", self.error(*command, "env", *H100))
            self.assertFalse(self.json("check", "env", *H100, status=1)["ok"])
            self.kpack("check", "env", *H100, "--exclude", name)
            damaged.unlink()

    def test_a_programs_libraries_are_followed(self):
        self.shared_library("lib/libk.so", fatbin(self.sass_image(80, "old")))
        found = {"env": {"LD_LIBRARY_PATH": str(self.folder / "lib")}}
        self.assertIn("cannot run on sm_90", self.error("check", "user", *H100, **found))
        self.assertEqual(self.json("inspect", "user", **found)["module_count"], 1)
        self.assertIn("no CUDA code", self.error("check", "user", *H100, "--no-libraries", status=3, **found))
        self.assertIn("cannot find libk.so", self.error("check", "user", *H100))

        self.execute(
            "cc",
            "-o",
            "both",
            *self.sources(fatbin(ptx_image("own"))),
            self.write("main.c", MAIN),
            "-Wl,--no-as-needed",
            "lib/libk.so",
        )
        self.assertIn("cannot find libk.so", self.error("check", "both", *H100))
        self.assertIn("unknown", self.kpack("explain", self.retarget("both"), *H100).stdout.splitlines()[0])
        self.kpack("check", "both", *H100, "--exclude", "libk.so")

    def test_modules_for_other_gpus_are_no_gap_in_a_library_that_picks_by_gpu(self):
        library = self.shared_library(
            "libk.so", *[fatbin(self.sass_image(90, "new"))] * 32, fatbin(self.sass_image(75, "old"))
        )
        found = {"env": {"LD_LIBRARY_PATH": str(self.folder)}}
        for command in ("check", "warm", "verify"):
            self.kpack(command, "user", *H100, **found)
        self.assertIn("cannot run", self.error("check", "user", "--device", "A100", **found))
        self.kpack("check", library, *H100)
        self.assertIn("runs at once, if it leaves alone its 1 module", self.kpack("explain", library, *H100).stdout)

    def verdict(self, *arguments):
        return self.json("explain", *arguments)["devices"][0]["verdict"]

    def test_a_module_for_later_gpus_is_no_gap_in_a_large_library_and_one_for_earlier_gpus_is(self):
        usual = [fatbin(self.sass_image(80, "k"), self.sass_image(90, "k"))] * 32
        for arch, gpu, verdict in ((90, "A100", "runs-at-once"), (80, "H100", "cannot-run")):
            library = self.shared_library("libk.so", *usual, fatbin(self.sass_image(arch, "only")))
            self.assertEqual(self.verdict(library, "--device", gpu), verdict)

    def test_nvidias_libraries_go_by_the_facts(self):
        modules = {"one": fatbin(self.sass_image(90, "k")), "two": fatbin(self.sass_image(80, "old"))}
        self.assertEqual(self.verdict(self.library("libcublas.so.13", **modules), *H100), "runs-at-once")
        text = self.kpack("explain", self.library("libcusparse.so.11", **modules), *H100).stdout
        self.assertRegex(text, "cannot run.*\nUpgrade cuSPARSE")

    def test_a_copy_of_nccl_with_no_image_stops_only_work_on_several_gpus(self):
        nccl = fatbin(self.sass_image(80, "ncclKernel_Sum"))
        library = self.library("libk.so", one=fatbin(self.sass_image(90, "k")), two=nccl)
        self.assertRegex(self.kpack("explain", library, *H100).stdout, "runs at once.*\n.*several GPUs will fail")

    def test_relocatable_sass_counts_before_it_is_linked(self):
        source = self.write("k.cu", "__global__ void k() {}")
        self.execute(NVCC, "-rdc=true", "-c", "-gencode=arch=compute_80,code=sm_80", "-arch=compute_90", source)
        self.assertEqual(
            [self.verdict("k.o", "--device", gpu) for gpu in ("A100", "T4")], ["runs-at-once", "cannot-run"]
        )


class Gates(SurveyTest):
    def test_a_package_in_a_program_is_seen(self):
        self.kpack("build", "-o", "k.kpk", self.write("k.cubin", self.sass_image(80, "k")[3]))
        program = self.with_data("app", (self.folder / "k.kpk").read_bytes())
        self.assertIn("rebuild the package", self.error("check", program, *H100))
        self.assertEqual(self.json("inspect", program)["kernel_count"], 1)
        self.assertEqual(
            [each["verdict"] for each in self.json("explain", program, "--device", "H100,A100")["devices"]],
            ["cannot-run", "runs-at-once"],
        )
        self.assertIn("in a kpack package", self.error("retarget", program, *H100, "-o", "x"))

    def test_ptx_kept_as_a_string_and_a_fatbin_among_data_are_seen_and_mere_patterns_are_not(self):
        text = ptx_image("k")[3]
        for contents in (b"// made by hand\n" + text, text.replace(b"\n", b"\r\n"), b"..." + fatbin(ptx_image("k"))):
            self.assertEqual(self.json("explain", self.with_data("app", contents), *H100)["modules"][0]["route"], "ptx")
            self.assertIn("would be compiled", self.error("check", "app", *H100, "--require", "sass"))
        self.with_data("app", b".version %d.%d\n.entry %s\0" + fatbin(ptx_image("k"))[:16] + bytes(300))
        for command in ("check", "explain", "inspect", "verify", "warm"):
            self.assertIn("no CUDA code", self.error(command, "app", *H100, status=3))
        self.assertIn("no CUDA code", self.error("check", BUILD / "lib/libkpack_adapter.so", *H100, status=3))

    def test_explain_opens_with_a_verdict_for_each_gpu(self):
        self.library(
            "my lib.so", **{f"m{i}": fatbin(self.sass_image(80, "k"), ptx_image("k", steps=20000)) for i in range(9)}
        )
        lines = self.listed(TOOL, "explain", "my lib.so", "--device", "A100,H100,T4")
        self.assertEqual(lines[0], "my lib.so on A100: runs at once.")
        self.assertRegex(
            lines[1], r"on H100: stalls for about .+ with the driver \(.+ to .+\), and for about .+ with kpack"
        )
        self.assertEqual(lines[2], "my lib.so on T4: cannot run. No image fits in my lib.so#1 and 8 more modules.")
        self.assertNotIn("rebuild", "".join(lines))
        self.assertNotIn("lib.so#9", "".join(lines))
        self.assertIn("lib.so#9", self.kpack("explain", "my lib.so", *H100, "--long").stdout)

        self.execute("sh", "-c", f"{TOOL.parent}/{lines[1].partition('Cure: ')[2]}")
        self.assertIn("runs at once", self.kpack("explain", "fixed", *H100).stdout)

    def test_the_drivers_time_follows_the_profile_and_an_eager_runtime(self):
        def seconds(isa, *flags):
            self.library("libk.so", **{f"m{i}": fatbin(ptx_image(f"k{i}", isa=isa, steps=200)) for i in range(20)})
            [device] = self.json("explain", "libk.so", *H100, *flags)["devices"]
            return {
                name: round(20 * value / device["all"]["cpu_seconds"], 3)
                for name, value in device["driver_seconds"].items()
            }

        self.assertEqual(seconds((8, 0)), {"least": 0.5, "likely": 2, "most": 40})
        self.assertEqual(seconds((7, 2)), {"least": 0.5, "likely": 20, "most": 40})
        self.assertEqual(
            seconds((8, 0), "--profile", self.write("p", "k1\nk2\nk3\n")), {"least": 1.5, "likely": 3, "most": 6}
        )

    def test_an_estimate_is_the_same_every_time(self):
        library = self.library("libk.so", one=fatbin(ptx_image("a", "b", steps=300)))
        self.assertEqual(self.json("explain", library, *H100), self.json("explain", library, *H100))

    def test_a_gpu_that_comes_with_an_arm_processor_cannot_run_x86_code(self):
        library = self.stalling("libk.so")
        as_x86, as_arm = (
            library.read_bytes()[:18] + machine + library.read_bytes()[19:] for machine in (b"\x3e", b"\xb7")
        )
        for device in ("Jetson Orin", "sm_110", "DGX Spark", "H100,gh-200", "GB200"):
            self.assertIn("built for x86-64", self.error("check", self.write("x86.so", as_x86), "--device", device))
            self.assertIn("cannot run", self.kpack("explain", "x86.so", "--device", device).stdout)
            self.kpack("check", self.write("arm.so", as_arm), self.write_ptx("k.ptx", "k"), "--device", device)
        self.kpack("check", "x86.so", "--device", "H200,B200")

    def test_a_seed_does_not_pass_with_a_stale_profile(self):
        library = self.stalling("libk.so")
        self.warm(library, "--seed", "seed")
        check = ("warm", library, *H100, "--check", "--seed", "seed", "--profile", "p")
        for lines, stale in (("k", 0), ("gone", 1), ("k\ngone @ libk.so#1", 1), ("other @ libother.so#3", 1)):
            self.write("p", lines)
            self.assertEqual(self.json(*check, status=stale)["stale_names"], stale)
        for lines, cause in (("k\nmade @ memory", ".sources"), ("", "empty"), ("k\nx @ libother.so#3", "--exclude")):
            self.write("p", lines)
            self.assertIn(cause, self.error(*check))
        self.kpack(*check, "--exclude", "libother.so")

    def test_build_does_not_write_a_package_under_a_binarys_name(self):
        library = self.stalling("libk.so")
        for name in ("fixed.so", "fixed.so.1.2", "Fixed.DLL"):
            self.assertIn("kpack retarget", self.error("build", "-o", name, library, status=2))
        self.kpack("build", "-o", "libk.so.kpk", library)

    def test_doctor_and_run_fail_where_the_adapter_does_not_load(self):
        tool = shutil.copy(TOOL, self.write("moved/bin/kpack", ""))
        for broken in ("libkpack_adapter.so", "libkpack.so.1"):
            for name in ("libkpack_adapter.so", "libkpack.so.1"):
                self.write(f"moved/lib/{name}", b"\x7fELF" if name == broken else (BUILD / "lib" / name).read_bytes())
            self.assertIn("the adapter cannot be loaded", self.execute(tool, "doctor", status=1).stdout)
            self.assertIn(broken, self.execute(tool, "run", "--", "touch", "ran", status=1).stderr)
        self.assertFalse((self.folder / "ran").exists())
