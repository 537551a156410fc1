"""kpack retarget, on files that the host's own toolchain makes."""

import base64
import csv
import hashlib
import os
import random
import signal
import subprocess
import sys
import zipfile

from adapter_fixture import PTX, SASS, fatbin, link_pieces, ptx_image
from kpack_test import BUILD, NVCC, TOOL
from retarget_fixture import AFTER, MAIN, RetargetTest, entries_of, pe_image, pe_wrappers


class Elf(RetargetTest):
    def test_programs_of_every_kind_run_with_the_new_images_also_after_strip(self):
        modules = self.modules()
        for flags in (
            ["-pie", "-fPIE"],
            ["-no-pie"],
            ["-s"],
            ["-Wl,-z,pack-relative-relocs"],
            ["-g", "-Wl,-z,noseparate-code,-z,max-page-size=0x200000"],
        ):
            with self.subTest(flags):
                copy = self.retarget(self.program("app", *modules, flags=flags))
                self.assertEqual(self.listed(copy), AFTER)
                self.assertEqual(self.execute("readelf", "-a", copy).stderr, "")
                self.assertEqual(self.execute("strip", copy).stderr, "")
                self.assertEqual(self.listed(copy), AFTER)

    def test_a_library_keeps_its_input_and_grows_by_the_new_images_alone(self):
        library = self.shared_library("libk.so", *self.modules(size=1 << 20))
        before = library.read_bytes()
        copy = self.retarget(library)
        self.assertEqual(
            self.report["files"], [{"name": "libk.so", "modules": 3, "added": 2, "dropped": 0, "repacked": 0}]
        )
        self.assertEqual(library.read_bytes(), before)
        self.assertIn(copy.stat().st_size - len(before), range(1000, 10000))
        self.assertIn(self.filler(1 << 20)[3], copy.read_bytes())
        self.assertEqual(copy.stat().st_mode, library.stat().st_mode)
        self.assertEqual(self.listed_in(copy), AFTER)
        self.execute("cc", "-o", "user", "main.c", copy)
        self.execute("strip", copy)
        self.assertEqual(self.listed_in(copy), AFTER)
        self.kpack("check", copy, "--device", "sm_90", "--require", "sass")

    def test_the_bytes_depend_on_nothing_but_the_input_and_a_second_pass_changes_none(self):
        library = self.shared_library("libk.so", fatbin(ptx_image("a", "b", "c", "d", steps=900)))
        self.warm(library)
        first = self.retarget(library).read_bytes()
        self.environment |= {
            "KPACK_CACHE_DISABLE": "1",
            "KPACK_JOBS": "1",
            "KPACK_POLICY": "no-compile",
            "KPACK_COMPILER": "driver",
            "KPACK_ISOLATION": "thread",
        }
        self.assertEqual(self.retarget(library, to="again").read_bytes(), first)
        self.assertEqual(self.retarget("fixed/libk.so", to="twice").read_bytes(), first)
        self.assertEqual(self.report["compiled"], 0)

    def test_a_copy_can_be_retargeted_for_further_gpus(self):
        copy = self.program("app", *self.modules())
        for device in ("sm_90", "sm_100", "sm_120"):
            copy = self.retarget(copy, device=device, to=device)
        self.execute("strip", copy)
        self.assertEqual(self.listed(copy), [f"{images} sm_100 sm_120" for images in AFTER])

    def test_dropping_keeps_or_reduces_the_size(self):
        for size, flags, least_saved in ((1 << 20, [], 1000000), (20000, ["-Wl,-z,max-page-size=0x200000"], 0)):
            for drop in ("sm_50", " Others "):
                program = self.program("app", *self.modules(size), flags=flags)
                copy = self.retarget(program, "--drop", drop)
                self.assertGreaterEqual(program.stat().st_size - copy.stat().st_size, least_saved)
                self.execute("strip", copy)
                self.assertEqual(self.listed(copy), ["compute_80 sm_90", *AFTER[1:]])
        self.assertEqual(self.listed(self.retarget(program, "--drop", "compute_80")), ["sm_50 sm_90", "sm_90", "sm_90"])
        self.assertIn(
            "both to be added and to be dropped",
            self.error("retarget", program, "--device=H100", "--drop=sm_90a", "-o", "x", status=2),
        )

    def test_a_fatbin_that_the_program_reaches_by_itself_stays_in_its_place(self):
        roomy = fatbin(ptx_image("r", declarations="// padding\n" * 2000))
        declaration = 'extern __attribute__((visibility("hidden"))) char fatbin3[];'
        for use in ("show(fatbin3);", "static const char* volatile table = fatbin3; show(table);"):
            for flags in (["-pie", "-fPIE"], ["-no-pie", "-fno-PIE"], ["-Wl,-z,pack-relative-relocs"]):
                with self.subTest(use=use, flags=flags):
                    copy = self.retarget(
                        self.program("app", *self.modules(), roomy, extra=declaration + use, flags=flags)
                    )
                    self.assertEqual(self.report["files"][0]["repacked"], 1)
                    self.assertEqual(self.json("inspect", copy)["module_count"], 4)
                    self.execute("strip", copy)
                    self.assertEqual(self.listed(copy), [*AFTER, "compute_80 sm_90", "compute_80 sm_90"])

    def test_what_cannot_be_done_is_listed_and_nothing_is_written_unless_that_is_allowed(self):
        tight = "".join(
            f"{byte}," for byte in fatbin((SASS, 50, (1, 7), random.Random(1).randbytes(3000)), ptx_image("t"))
        )
        text = ptx_image("text")[3].decode().replace("\n", "\\n")
        extra = f"static const char data[] = {{{tight}}}; show(data);"
        extra += f'static const char* volatile ptx = "{text}"; (void)ptx;'
        program = self.program(
            "app",
            self.modules()[0],
            fatbin(self.sass_image(80, "s")),
            fatbin(ptx_image("n", arch=100, isa=(8, 8))),
            fatbin(self.filler(99), ptx_image("bad", extra="nonsense;\n")),
            extra=extra,
        )
        log = self.error("retarget", program, "--device", "sm_90", "-o", "out/app")
        self.assertIn("app: no SASS for sm_90 in app#2: it has no PTX", log)
        self.assertIn("--allow-gaps", log)
        self.assertFalse((self.folder / "out").exists())

        copy = self.retarget(program, "--allow-gaps", "--drop", "sm_80")
        reasons = [
            "no PTX",
            "compute_100 does not serve: built for a newer GPU",
            "refused the PTX",
            "cannot move",
            "kept as text",
        ]
        self.assertEqual(len(self.report["gaps"]), len(reasons))
        for gap, reason in zip(self.report["gaps"], reasons, strict=True):
            self.assertIn(reason, gap["reason"])
        self.assertEqual(self.listed(copy), [AFTER[0], "sm_80", "compute_100", "sm_50 compute_80", "sm_50 compute_80"])
        self.assertEqual(
            self.listed(self.retarget(program, "--allow-gaps", "--drop", "others"))[3:],
            ["sm_50 compute_80", "compute_80 sm_90"],
        )

    def test_a_gap_that_only_compiling_shows_leaves_the_old_output(self):
        self.write("out/app", "old")
        program = self.program("app", fatbin(ptx_image("bad", extra="nonsense;\n")))
        self.assertIn("refused the PTX", self.error("retarget", program, "--device", "sm_90", "-o", "out/app"))
        self.assertEqual([path.read_text() for path in (self.folder / "out").iterdir()], ["old"])

    def test_a_gpu_that_was_not_named_does_not_lose_its_newer_ptx_to_the_new_sass(self):
        program = self.program("app", fatbin(ptx_image("a", arch=75), ptx_image("a", arch=86)))
        self.assertEqual(self.listed(self.retarget(program, device="A100")), ["compute_75 compute_86 sm_80 sm_86"])

    def test_the_copy_is_served_without_a_compile_and_its_device_link_has_sass(self):
        library = self.registering_library(
            "libk.so",
            (fatbin(ptx_image("a", isa=(7, 2))), "a"),
            (fatbin(self.sass_image(80, "near")), "near"),
            pieces=link_pieces(isa=(7, 2)),
        )
        copy = self.retarget(library)
        self.assertEqual(
            [module["routes"] for module in self.json("check", copy, "--device", "sm_90")["modules"]],
            [{"sm_90": "exact-sass"}] * 2,
        )
        self.assertEqual(self.retarget(library, to="again").read_bytes(), copy.read_bytes())
        self.assertEqual(self.report["compiled"], 0)

    def test_a_link_whose_pieces_lack_a_kernel_is_a_gap(self):
        library = self.registering_library(
            "libk.so", (fatbin(self.sass_image(80, "other")), "other"), pieces=link_pieces()
        )
        self.assertIn(
            "the pieces of its device link lack other",
            self.error("retarget", library, "--device", "sm_90", "-o", "x.so"),
        )


class Nvcc(RetargetTest):
    FLAGS = ("-gencode", "arch=compute_80,code=[sm_80,compute_80]")

    def test_two_device_links_in_a_program_its_objects_and_their_library(self):
        for name in "xy":
            self.write(
                f"{name}1.cu",
                f"__device__ int {name}f(int);\n__global__ void {name}k(int* p) {{ *p = {name}f(*p); }}\n",
            )
            self.write(
                f"{name}2.cu", f"__device__ int {name}v = 3;\n__device__ int {name}f(int a) {{ return a * {name}v; }}\n"
            )
        self.execute(NVCC, *self.FLAGS, "-dc", "x1.cu", "x2.cu", "y1.cu", "y2.cu")
        for name in "xy":
            self.execute(NVCC, *self.FLAGS, "-dlink", f"{name}1.o", f"{name}2.o", "-o", f"{name}3.o")
        objects = [f"{name}{number}.o" for name in "xy" for number in (1, 2, 3)]
        self.execute("ar", "rcs", "libk.a", *objects)
        link = (NVCC, "--no-device-link", self.write("main.cpp", "int main() {}"), "-o")
        self.execute(*link, "app", *objects)
        self.execute(*link, "relinked", "-Xlinker", f"--whole-archive,{self.retarget('libk.a')},--no-whole-archive")
        for program in (self.retarget("app"), self.folder / "relinked"):
            self.execute(program)
            self.assertEqual(self.dumped(program), ["sm_80", "sm_90"] * 2)
            kernels = self.json("inspect", program, "--kernels", "--device", "sm_90")["kernels"]
            self.assertEqual(
                sorted(k["name"] for k in kernels if k["resources"] and k["resources"][0]["arch"] == "sm_90")[0],
                "_Z2xkPi",
            )
        pieces = [self.retarget(name, "--drop", "compute_80") for name in ("x1.o", "x2.o")]
        self.execute(NVCC, "-arch=sm_90", "-dlink", "-cubin", *pieces, "-o", "x.cubin")
        self.assertEqual(self.json("inspect", "x.cubin")["kernel_count"], 1)

    def test_an_entry_is_what_fatbinary_writes(self):
        source = self.write("k.ptx", ptx_image("k")[3])
        pack = (BUILD / "tests/ptxas").resolve().with_name("fatbinary"), "-64", "--compress-all", "--ident=k.cu"
        self.execute(*pack, "--create=k.fatbin", f"--image3=kind=ptx,sm=80,file={source}")
        copy = self.retarget("k.fatbin", device="sm_90,sm_120")
        self.assertEqual(self.dumped(copy), ["sm_90", "sm_120"])
        for (header, _), arch in zip(entries_of(copy.read_bytes())[1:], (90, 120), strict=True):
            self.execute(BUILD / "tests/ptxas", f"-arch=sm_{arch}", "-o", "k.cubin", source)
            self.execute(*pack, "--create=own.fatbin", f"--image3=kind=elf,sm={arch},file=k.cubin")
            [(expected, _)] = entries_of((self.folder / "own.fatbin").read_bytes())
            without_sizes = lambda bytes_: bytes_[:8] + bytes_[20:56] + bytes_[64:]  # noqa: E731
            self.assertEqual(without_sizes(header).hex(), without_sizes(expected).hex())


class Objects(RetargetTest):
    def test_an_object_and_a_static_library_link_as_before(self):
        self.execute("cc", "-c", self.sources(*self.modules())[0], "-o", "fatbins.o")
        self.execute("cc", "-c", "host.c", "-o", "a_member_with_a_long_name.o")
        self.execute("ld", "-r", "fatbins.o", "a_member_with_a_long_name.o", "-o", "merged.o")
        self.execute("ar", "rcs", "libk.a", self.write("odd.txt", "odd"), "fatbins.o", "a_member_with_a_long_name.o")
        for name in ("merged.o", "libk.a"):
            for flags, first in (([], AFTER[0]), (["--drop=sm_50"], "compute_80 sm_90")):
                self.execute("cc", "-o", "app", self.write("main.c", MAIN), self.retarget(name, *flags))
                self.assertEqual(self.listed("./app"), [first, *AFTER[1:]])

    def test_specific_ptx_gives_specific_sass(self):
        text = ptx_image("a", arch=90)[3].replace(b"sm_90", b"sm_90a")
        container = bytearray(fatbin((PTX, 90, (8, 0), text)))
        container[16 + 42] = 0x10
        self.assertEqual(
            self.json("inspect", self.retarget(self.write("k.fatbin", bytes(container))))["archs"],
            ["sm_90a", "compute_90a"],
        )


class Windows(RetargetTest):
    def images(self, path):
        return [
            " ".join(f"{'sm' if header[0] == SASS else 'compute'}_{header[28]}" for header, _ in entries_of(each))
            for each in pe_wrappers(path.read_bytes())
        ]

    def test_wrappers_lead_to_the_new_fatbins_with_or_without_room_for_another_header(self):
        for room in (True, False):
            dll = self.write("k.dll", pe_image(self.modules(1 << 20), has_room=room))
            copy = self.retarget(dll)
            self.assertEqual(self.images(copy), AFTER)
            self.assertLess(copy.stat().st_size - dll.stat().st_size, 10000)
            self.assertTrue(copy.read_bytes().endswith(b"overlay."))
            self.assertEqual(
                self.images(self.retarget(copy, device="sm_120", to="more")), [f"{each} sm_120" for each in AFTER]
            )
            small = self.retarget(dll, "--drop", "others")
            self.assertEqual(self.images(small), ["compute_80 sm_90", *AFTER[1:]])
            self.assertLess(small.stat().st_size, 20000)

    def test_a_signature_is_removed_with_a_warning_and_only_if_the_file_changes(self):
        dll = self.write("k.dll", pe_image(self.modules(), signature=b"a signature....."))
        self.assertNotIn(b"a signature", self.retarget(dll).read_bytes())
        self.assertIn("the signature of k.dll", self.report["warnings"][0])
        dll = self.write("k.dll", pe_image(self.modules()[1:2], signature=b"a signature....."))
        self.assertEqual(self.retarget(dll).read_bytes(), dll.read_bytes())
        self.assertEqual(self.report["warnings"], [])

    def test_an_image_that_would_pass_the_limit_of_windows_is_a_gap(self):
        dll = self.write("k.dll", pe_image(self.modules(), zeros=0x77000000 - 0xA000))
        self.assertIn("that Windows loads", self.error("retarget", dll, "--device", "sm_90", "-o", "x.dll"))
        self.assertEqual(self.retarget(dll, "--allow-gaps").read_bytes(), dll.read_bytes())


def record_row(name, contents):
    return [
        name,
        "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).decode().rstrip("="),
        str(len(contents)),
    ]


class Trees(RetargetTest):
    def wheel(self, newline="\n", more=()):
        library = self.shared_library("libk.so", *self.modules()).read_bytes()
        files = {
            "k/libk.so": library,
            'k/é, "2".so': library,
            "k/empty.py": b"",
            "k-1.dist-info/METADATA": b"Metadata-Version: 2.1\nName: k\nVersion: 1\n",
            "k-1.dist-info/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
        } | dict(more)
        with (self.folder / "RECORD").open("w", newline="", encoding="utf-8") as record:
            rows = [*(record_row(*file) for file in files.items()), ["k-1.dist-info/RECORD", "", ""]]
            csv.writer(record, lineterminator=newline).writerows(rows)
        path = self.folder / "k-1-py3-none-any.whl"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
            wheel.write(self.folder / "RECORD", "k-1.dist-info/RECORD")
            for name, contents in files.items():
                member = zipfile.ZipInfo(name, (2020, 3, 29, 2, 30, 0))
                member.external_attr = 0o100755 << 16
                wheel.writestr(member, contents)
        return path

    def assert_record_holds(self, read):
        rows = list(csv.reader(read("k-1.dist-info/RECORD").decode().splitlines()))
        self.assertEqual([row for row in rows if row[1]], [record_row(row[0], read(row[0])) for row in rows if row[1]])

    def test_a_wheel_has_a_correct_record_and_installs(self):
        for newline in ("\r\n", "\n"):
            wheel = self.wheel(newline)
            copy = self.retarget(wheel)
            with zipfile.ZipFile(copy) as new, zipfile.ZipFile(wheel) as old:
                facts = lambda archive: [(m.filename, m.date_time, m.external_attr >> 16) for m in archive.infolist()]  # noqa: E731
                self.assertEqual(facts(new), facts(old))
                self.assert_record_holds(new.read)
        self.environment["TZ"] = "CET-1CEST"
        self.assertEqual(self.retarget(wheel, to="again").read_bytes(), copy.read_bytes())
        self.assertEqual(self.retarget(copy, to="twice").read_bytes(), copy.read_bytes())
        self.execute(sys.executable, "-m", "pip", "install", "--no-index", "--no-compile", "--target", "site", copy)
        self.assertEqual(self.listed_in(self.folder / "site/k/libk.so"), AFTER)

    def test_a_member_whose_name_cannot_be_decoded(self):
        wheel = self.wheel()
        with zipfile.ZipFile(wheel, "a") as archive:
            archive.writestr("k/\u00e9\u00e9/", "")
        wheel.write_bytes(wheel.read_bytes().replace("k/\u00e9\u00e9/".encode(), b"k/\x82\x82\x82\x82/"))
        self.kpack("retarget", wheel, "--device", "H100", "-o", "out.whl")
        self.assertEqual((self.folder / "out.whl").read_bytes().count(b"k/\x82\x82\x82\x82/"), 2)

    def test_a_signed_record_and_a_name_that_leads_outside(self):
        self.retarget(
            self.wheel(more={"k-1.dist-info/RECORD.jws": b"{}", "../../outside.ptx.so": b"\x7fELF"}), to="a/b"
        )
        self.assertIn("RECORD.jws is no longer valid", self.report["warnings"][0])
        self.assertEqual(list(self.folder.rglob("outside*")), [])

    def test_a_folder_keeps_its_links_modes_and_times_and_its_records_and_wheels_are_updated(self):
        wheel = self.wheel()
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(self.folder / "env/site")
        self.write(f"env/{wheel.name}", wheel.read_bytes())
        (self.folder / "env/link.so").symlink_to("site/k/libk.so")
        (self.folder / "env/dangling").symlink_to("/nowhere")
        os.utime(self.folder / "env/site/k/empty.py", (1, 1))
        (self.folder / "env/site/k/empty.py").chmod(0o4640)
        copy = self.retarget("env/")
        self.assertEqual(len(self.report["files"]), 4)
        self.assertEqual(self.listed_in(copy / "site/k/libk.so"), AFTER)
        self.assert_record_holds(lambda name: (copy / "site" / name).read_bytes())
        with zipfile.ZipFile(copy / wheel.name) as new:
            self.assert_record_holds(new.read)
        self.assertEqual([os.readlink(copy / name) for name in ("link.so", "dangling")], ["site/k/libk.so", "/nowhere"])
        status = (copy / "site/k/empty.py").stat()
        self.assertEqual((status.st_mtime, status.st_mode), (1, 0o104640))
        self.assertIn("it exists", self.error("retarget", "env", "--device", "sm_90", "-o", "fixed", status=2))

    def test_code_in_a_folder_that_is_not_rewritten_is_a_gap(self):
        self.kpack("build", "-o", self.write_ptx("env/k.ptx", "k").with_suffix(".kpk"), "env/k.ptx")
        self.execute("tar", "czf", "env/k.tar.gz", self.shared_library("libk.so", *self.modules()).name)
        gaps = self.json("retarget", "env", "--device", "sm_90", "-o", "fixed", status=1)["gaps"]
        self.assertEqual([gap["file"] for gap in gaps], ["k.kpk", "k.ptx", "k.tar.gz", "k.tar.gz"])


class Manners(RetargetTest):
    def test_the_input_is_never_the_output(self):
        self.shared_library("env/libk.so", *self.modules())
        (self.folder / "soft.so").symlink_to("env/libk.so")
        os.link(self.folder / "env/libk.so", self.folder / "hard.so")
        pairs = [("env/libk.so", out) for out in ("env/libk.so", "env", "soft.so", "hard.so")] + [
            ("env", "env/"),
            ("env", "env/..a/b"),
        ]
        for source, output in pairs:
            self.assertIn("the input", self.error("retarget", source, "--device", "sm_90", "-o", output, status=2))

    def test_bad_requests_name_their_cause(self):
        self.needs_cuda_13()
        program = self.program("app", *self.modules())
        retarget = ("retarget", "-o", "out", "--device")
        self.assertIn("the driver for CUDA 12.4 cannot load", self.error(*retarget, "H100", "--driver", "550", program))
        self.assertIn(
            "needs a driver for CUDA 12.8", self.error(*retarget, "sm_120", "--driver", "550", program, status=2)
        )
        self.assertIn("built for a newer GPU", self.error(*retarget, "V100", program))
        self.assertIn("No such file", self.error(*retarget, "H100", "missing.so"))
        self.assertIn("no CUDA code", self.error(*retarget, "H100", "/bin/true", status=3))
        self.assertIn("truncated", self.error(*retarget, "H100", self.write("cut", program.read_bytes()[:-500])))
        self.assertFalse((self.folder / "out").exists())

    def test_a_killed_run_leaves_no_output_and_the_next_goes_on_from_there(self):
        program = self.program("app", *(fatbin(ptx_image(f"k{i}", steps=600)) for i in range(8)))
        command = [TOOL, "retarget", program, "--device", "sm_90", "-o", "fixed/app"]
        with subprocess.Popen(
            command, env=self.environment | {"KPACK_JOBS": "1"}, cwd=self.folder, stderr=subprocess.PIPE, text=True
        ) as child:
            next(line for line in child.stderr if "compiled k" in line)
            next(line for line in child.stderr if "compiled k" in line)
            child.send_signal(signal.SIGSTOP)
            self.assertIn("another kpack is writing", self.error(*command[1:]))
            child.kill()
        self.assertFalse((self.folder / "fixed/app").exists())
        copy = self.retarget(program)
        self.assertGreater(self.report["cached"], 0)
        self.assertEqual(self.report["cached"] + self.report["compiled"], 8)
        self.assertEqual(list(copy.parent.iterdir()), [copy])
