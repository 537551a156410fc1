"""Profiles under the adapter, and what the cache remembers without one."""

import shutil

from adapter_fixture import SCRIPTED, AdapterTest, fatbin, ptx_image

GEMM, NORM, SPARE = "_Z4gemmILi8EEvPj", "_Z4normPj", "_Z5sparePj"
BOTH = ["gemm<8>", "norm"]


class Profiles(AdapterTest):
    def setUp(self):
        super().setUp()
        self.first = self.release("1.0/libk.so.1", one=(GEMM, SPARE), two=(NORM,))
        self.use = ("load=two", f"kernel={NORM}", "load=one", f"kernel={GEMM}")

    def release(self, path, steps=0, **modules):
        return self.library(
            path, **{name: fatbin(ptx_image(*kernels, steps=steps)) for name, kernels in modules.items()}
        )

    def record(self):
        self.run_steps(f"open={self.first}", "init", *self.use, flags=("--record", "p"))
        shutil.rmtree(self.cache)
        return (self.folder / "p").read_text()

    def ahead(self, profile, library=None, **options):
        shutil.rmtree(self.cache, ignore_errors=True)
        flags = ("--profile", self.write("given", profile))
        return self.compiled_ahead(f"open={library or self.first}", "init", flags=flags, **options)

    def test_a_record_has_each_kernel_once_in_order_of_first_use(self):
        self.record()
        self.assertEqual(self.record(), f"{NORM} @ libk.so#2\n{GEMM} @ libk.so#1\n")

    def test_many_processes_add_to_one_record(self):
        names = [f"k{i}" for i in range(8)]
        library = self.release("libmany.so", one=(*names, "all"))
        script = "".join(f"{SCRIPTED} open={library} init load=one kernel=all kernel={name} & " for name in names)
        self.write("p", "# mine\r\nkept")
        self.kpack("run", "--record", "p", "--", "sh", "-c", script + "wait")
        lines = (self.folder / "p").read_text().splitlines()
        self.assertEqual(
            sorted(lines), sorted(["# mine", "kept", *(f"{name} @ libmany.so#1" for name in (*names, "all"))])
        )

    def test_compiling_starts_before_any_module_is_shown_or_a_context_exists(self):
        self.assertEqual(self.ahead(self.record()), BOTH)
        status = self.status()
        self.assertEqual(
            (status["total_known"], status["needed"]["total"], status["adapter"]["unknown_names"]), (True, 2, 0)
        )

    def test_a_library_that_is_opened_later_is_searched_then(self):
        flags = ("--profile", self.write("given", self.record()))
        self.assertEqual(
            self.compiled_ahead("init", f"open={self.first}", "load=two", f"kernel={NORM}", flags=flags, goal="done")[
                -1:
            ],
            ["norm"],
        )
        self.assertEqual(self.status()["adapter"]["unknown_names"], 0)

    def test_it_survives_a_rebuild_another_path_and_another_gpu(self):
        rebuilt = self.release(
            "opt/libk-0123abcd.so.2", 3, new=("fresh",), two=(NORM,), more=("other",), one=(SPARE, GEMM)
        )
        self.assertEqual(self.ahead(self.record(), rebuilt, env={"FAKE_CUDA_DEVICES": "120"}), BOTH)
        self.assertIn("for sm_120", self.log)

    def test_it_survives_concatenation_and_editing(self):
        recorded = self.record()
        edited = "# hot\r\n\r\n  void gemm< 8 >(unsigned int*)  # first\r\nno*m @ libk*.so\r\n"
        for profile in (
            recorded * 2,
            f"\ufeff{edited}\ufeff{recorded}",
            edited.encode("utf-16"),
            "gemm<8> @ gemm.cu\nnorm",
        ):
            self.assertEqual(self.ahead(profile), BOTH, profile)

    def test_unknown_names_are_counted(self):
        self.environment["KPACK_READY_TIMEOUT"] = "0"
        self.assertEqual(
            self.ahead("norm\nabsent\ngone @ libk.so#1\nnorm @ libother.so#2\nfar @ libk.so#99\n"), ["norm"]
        )
        self.assertEqual(self.status()["adapter"]["unknown_names"], 4)

    def test_one_file_can_be_profile_and_record_from_the_first_run(self):
        self.run_steps(f"open={self.first}", "init", *self.use, flags=("--profile", "new", "--record", "new"))
        self.assertEqual(self.ahead((self.folder / "new").read_text()), BOTH)

    def test_warming_the_library_with_no_gpu_fills_the_cache_that_a_run_reads(self):
        self.record()
        self.assertEqual(self.warm(self.first, "--profile", "p", env={"LD_LIBRARY_PATH": ""}), (2, 2, 0, 0))
        self.assertEqual(self.compiled(f"open={self.first}", "init", *self.use), [])

    def test_a_package_takes_the_same_profile(self):
        self.record()
        self.assertNotIn("no kernel matches", self.kpack("build", "-o", "k.kpk", "--profile", "p", self.first).stderr)
        self.assertEqual(self.json("inspect", "k.kpk")["profile_size"], 2)

    def test_after_an_upgrade_the_kernels_that_were_used_compile_with_no_flag(self):
        self.run_steps(f"open={self.first}", "init", *self.use)
        upgraded = self.release("2.0/libk.so.2", 3, new=("fresh",), one=(GEMM, SPARE), two=(NORM,))
        self.assertEqual(self.compiled_ahead(f"open={upgraded}", "init", goal="done"), BOTH)
        self.assertEqual(self.status()["background"]["done"], 2)

    def test_a_program_prefers_the_kernels_that_it_has_used_itself(self):
        programs = {name: shutil.copy(SCRIPTED, self.folder / name) for name in ("first", "second", "new")}
        self.kpack("run", "--", programs["first"], f"open={self.first}", "init", *self.use[:2])
        self.kpack("run", "--", programs["second"], f"open={self.first}", "init", *self.use[2:])
        for steps, (name, expected) in enumerate({"first": ["norm"], "second": ["gemm<8>"], "new": BOTH}.items()):
            upgraded = self.release(f"{name}.0/libk.so.2", steps + 1, one=(GEMM, SPARE), two=(NORM,))
            self.assertEqual(
                self.compiled_ahead(f"open={upgraded}", "init", goal="done", program=programs[name]), expected
            )


class Seeds(AdapterTest):
    def test_one_from_a_profile_has_every_copy_of_a_template_that_the_runtime_might_pick(self):
        def module(steps, linkage=b".visible "):
            *header, text = ptx_image(GEMM, NORM, SPARE, steps=steps)
            return fatbin((*header, text.replace(b".visible ", linkage)))

        library = self.library("libk.so", recorded=module(0), copy=module(1), own=module(2, b""))
        profile = self.write("p", f"{GEMM} @ libk.so#1\n{NORM} @ libk.so#1\n")
        self.assertEqual(self.warm(library, "--profile", profile, "--seed", "seed"), (3, 3, 0, 0))
        self.assertEqual(self.warm(library, "--profile", profile, "--seed", "seed", "--check"), (3, 0, 3, 0))
        steps = ("init", f"open={library}", "load=copy", f"kernel={GEMM}")
        self.assertEqual(self.compiled(*steps, env={"KPACK_CACHE_SEED_DIRS": "seed", "KPACK_POLICY": "no-compile"}), [])

    def test_a_run_that_a_seed_serves_does_not_warn_that_it_will_compile_again(self):
        used = self.library("libused.so", one=fatbin(ptx_image("a")))
        other = self.library("libother.so", one=fatbin(ptx_image("b")))
        self.warm(used, "--seed", "seed")
        env = {"KPACK_CACHE_SEED_DIRS": "seed", "KPACK_CACHE_DIR": "/proc/read-only"}
        steps = ("init", f"open={used}", "load=one", "kernel=a", f"open={other}", "load=one")
        self.assertNotIn("warning", self.run_steps(*steps, env=env))
        self.assertIn("warning: kernels will be compiled again", self.run_steps(*steps, "kernel=b", env=env))
