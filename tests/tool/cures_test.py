"""Each kind of verdict's printed cure, pasted into a shell, changes that verdict."""

import os
import shutil
import zipfile

from adapter_fixture import fatbin, link_pieces, ptx_image
from kpack_test import TOOL
from retarget_fixture import RetargetTest

H100 = ("--device", "H100")
# Long enough to count as a stall, and quick to compile, since nothing uses the sums.
SLOW = ptx_image("k", extra="add.u32 %r, %s, 1;\n" * 60000)


class Cures(RetargetTest):
    def verdicts(self, *arguments):
        return [device["verdict"] for device in self.json("explain", *arguments)["devices"]]

    def paste(self, *arguments):
        """Runs the cure that explain prints, and returns it."""
        (cure,) = {device["cure"] for device in self.json("explain", *arguments)["devices"]} - {None}
        self.assertIn(cure, self.kpack("explain", *arguments).stdout)
        self.execute("sh", "-c", cure, env={"PATH": f"{TOOL.parent}:{os.environ['PATH']}"})
        return cure

    def test_a_library_with_an_awkward_name_for_two_gpus(self):
        name, gpus = "-it's $my lib.so", ("--device", "H100,L4")
        self.library("libk.so", wrapped=True, one=fatbin(SLOW)).rename(self.folder / name)
        self.assertEqual(self.verdicts(f"./{name}", *gpus), ["stalls", "stalls"])
        self.paste(f"./{name}", *gpus)
        self.assertEqual(self.verdicts("fixed", *gpus), ["runs-at-once", "runs-at-once"])

    def test_an_environment_runs_the_new_code_itself_and_a_library_that_cannot_run_is_left_alone(self):
        library = self.shared_library("env/site/k/libk.so", fatbin(SLOW))
        self.write("env/site/k-1.2.dist-info/RECORD", "k/libk.so,sha256=old,1\n")
        hopeless = self.library("env/site/old/libold.so", wrapped=True, one=fatbin(self.sass_image(80, "old")))
        before = hopeless.read_bytes()
        text = self.kpack("explain", "env", *H100).stdout
        self.assertLess(text.index("libold.so"), text.index("k-1.2"))
        self.assertIn("--in-place", self.paste("env", *H100))
        self.assertEqual((self.listed_in(library), hopeless.read_bytes()), (["compute_80 sm_90"], before))
        self.kpack("check", "env", *H100, "--exclude", "old", "--require", "sass")

    def test_a_wheel(self):
        with zipfile.ZipFile(self.folder / "k-1-py3-none-any.whl", "w") as wheel:
            wheel.write(self.library("libk.so", wrapped=True, one=fatbin(SLOW)), "k/libk.so")
        self.paste("k-1-py3-none-any.whl", *H100)
        self.assertEqual(self.verdicts("fixed", *H100), ["runs-at-once"])

    def test_a_package_is_warmed(self):
        self.kpack("build", "-o", "k.kpk", self.write("k.ptx", SLOW[3]))
        self.assertEqual(self.verdicts("k.kpk", *H100), ["stalls"])
        self.assertIn("kpack warm", self.paste("k.kpk", *H100))
        self.assertEqual(self.verdicts("k.kpk", *H100), ["runs-at-once"])

    def test_ptx_that_is_too_new_for_the_driver(self):
        self.needs_cuda_13()
        self.environment["KPACK_PTXAS"] = str(TOOL.parents[2] / ".deps/cuda12/nvidia/cuda_nvcc/bin/ptxas")
        self.library("libk.so", wrapped=True, one=fatbin(ptx_image("k", isa=(8, 7))))
        old = (*H100, "--driver", "535")
        self.assertEqual(self.verdicts("libk.so", *old), ["cannot-run"])
        self.assertIn("--driver 535", self.paste("libk.so", *old))
        self.assertEqual(self.verdicts("fixed", *old), ["runs-at-once"])

    def test_no_cure_is_printed_where_there_is_no_ptx(self):
        self.library("libk.so", wrapped=True, one=fatbin(self.sass_image(80, "k")))
        (device,) = self.json("explain", "libk.so", *H100)["devices"]
        self.assertEqual((device["verdict"], device["cure"]), ("cannot-run", None))

    def test_check_fails_on_a_stall_above_its_limit_until_it_is_cured(self):
        self.library("env/libk.so", wrapped=True, one=fatbin(SLOW))
        self.kpack("check", "env", *H100, "--max-stall", "600")
        self.assertIn("kpack retarget", self.error("check", "env", *H100, "--max-stall", "0.5"))
        self.paste("env", *H100)
        self.kpack("check", "env", *H100, "--max-stall", "0")


class InPlace(RetargetTest):
    def in_place(self, *arguments, **options):
        return self.json("retarget", "--in-place", *arguments, **options)

    def archs(self, path):
        return self.json("inspect", path)["archs"]

    def test_a_shared_store_is_not_written_through_a_link(self):
        stored = [self.library(f"store/lib{name}.so", wrapped=True, one=fatbin(ptx_image(name))) for name in "ab"]
        before = [path.read_bytes() for path in stored]
        (self.folder / "env").mkdir()
        os.link(stored[0], self.folder / "env/liba.so")
        (self.folder / "env/libb.so").symlink_to(stored[1])
        self.in_place("env", *H100)
        self.assertEqual([path.read_bytes() for path in stored], before)
        self.kpack("check", "env", *H100, "--require", "sass")

    def test_it_resumes_and_a_gpu_that_is_served_is_no_error(self):
        first, _ = (self.library(f"env/lib{name}.so", wrapped=True, one=fatbin(ptx_image(name))) for name in "ab")
        self.assertEqual(self.in_place("env", *H100, "--exclude", "libb*")["compiled"], 1)
        self.assertNotIn("sm_90", self.archs("env/libb.so"))
        done = first.stat().st_ino
        self.assertEqual([self.in_place("env", *H100)["compiled"] for _ in range(2)], [1, 0])
        self.assertEqual((first.stat().st_ino, sorted(os.listdir(first.parent))), (done, ["liba.so", "libb.so"]))

    def test_generations_and_all(self):
        self.library("libk.so", wrapped=True, one=fatbin(ptx_image("k")))
        self.in_place("libk.so", "--device", "hopper")
        self.assertEqual(self.archs("libk.so"), ["sm_90", "compute_80"])
        self.in_place("libk.so", "--device", "all")
        self.kpack("check", "libk.so", "--device", "A100,L4,H100,B200,RTX 5090", "--require", "sass")

    def test_a_profile_chooses_the_modules(self):
        library = self.shared_library("libk.so", fatbin(ptx_image("a")), fatbin(ptx_image("b", "c")))
        self.in_place(library, *H100, "--profile", self.write("p", "c\r\n"))
        self.assertEqual(self.listed_in(library), ["compute_80", "compute_80 sm_90"])

    def test_with_no_other_compiler_the_drivers_serves_this_machines_gpu(self):
        library = self.shared_library("libk.so", fatbin(ptx_image("a", "b")))
        env = {"FAKE_CUDA_VERSION": "12040", "KPACK_PTXAS": "none", "CUDA_DISABLE_PTX_JIT": "0"}
        self.needs_cuda_13()
        other = ("--device", "sm_86", "--driver", "550")
        self.assertIn("cannot retarget for sm_86", self.error("retarget", library, "--in-place", *other, env=env))
        self.assertEqual(self.in_place(library, env=env)["driver"], "12.4")
        self.assertEqual(self.listed_in(library), ["compute_80 sm_90"])


class Seeds(RetargetTest):
    def check_recipe(self, *steps, warm=(), env=None):
        """Records a run, makes a seed that passes the gate, and runs with that alone. Returns what warm reports."""
        self.run_steps(*steps, flags=("--record", "p"), env=env)
        if "--from-cache" not in warm:
            shutil.rmtree(self.cache)
        recipe = ("warm", "--profile", "p", *H100, "--seed", "seed")
        self.kpack(*recipe, "--check", status=1)
        report = self.json(*recipe, *warm)
        self.kpack(*recipe, "--check")
        only_seed = {"KPACK_CACHE_SEED_DIRS": "seed", "KPACK_CACHE_DIR": "empty", "KPACK_POLICY": "no-compile"}
        self.assertEqual(self.compiled(*steps, env=only_seed), [])
        return report

    def test_a_module_that_is_loaded_whole(self):
        library = self.library("libk.so", one=fatbin(ptx_image("a", "b", steps=900)))
        self.check_recipe("init", "use=0", f"open={library}", "module=one", "kernel=a")

    def test_a_device_link(self):
        pieces = link_pieces()
        library = self.registering_library("libk.so", (fatbin(self.sass_image(75, "near")), "near vfar"), pieces=pieces)
        self.check_recipe("init", "use=0", f"open={library}", "wrapper=wrapper0", "kernel=near", "launch")

    def test_the_cache_of_a_run_becomes_a_seed_of_just_what_it_used(self):
        library = self.library("libk.so", wrapped=True, one=fatbin(ptx_image("a", "b", "c", steps=900)))
        self.warm(library)
        report = self.check_recipe(
            "init", "use=0", f"open={library}", "wrapper=one", "kernel=b", "launch", warm=["--from-cache"]
        )
        self.assertEqual(report["compiled"], 0)
        self.assertEqual(self.json("warm", library, *H100, "--seed", "seed", "--check", status=1)["missing"], 2)

    def test_gpus_with_different_drivers_in_one_call(self):
        self.needs_cuda_13()
        self.environment["KPACK_PTXAS"] = str(TOOL.parents[2] / ".deps/cuda12/nvidia/cuda_nvcc/bin/ptxas")
        library = self.library("libk.so", wrapped=True, one=fatbin(ptx_image("a")))
        self.kpack("warm", library, "--device", "A100@535,B200@580", "--seed", "seed")
        for gpu, driver in (("A100", "535"), ("B200", "580")):
            self.kpack("warm", library, "--device", gpu, "--driver", driver, "--seed", "seed", "--check")
