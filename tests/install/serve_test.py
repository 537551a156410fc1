"""kpack_serve and the warm-up screen, in the example that the README starts from."""

import re
import shutil

from install_test import Consumers
from kpack_test import BUILD, FAKE_DRIVER, NVCC, SOURCE, GpuTest, compiled_in

# In place of the example's main: the double of the driver cannot run the CUDA runtime.
SCREEN = r"""
#include <kpack/kpack.h>
#include <unistd.h>
#include <cstdio>
__attribute__((constructor)) static void screen() {
  kpk_progress progress = {sizeof progress};
  kpk_status status;
  do {
    status = kpk_prepare(1, &progress);
    printf("%d/%d/%d ", int(progress.needed.done), int(progress.needed.total), int(progress.ready));
  } while (status == KPK_NOT_READY);
  fflush(stdout);
  _exit(status);
}
"""


class ServedProject(Consumers):
    def setUp(self):
        super().setUp()
        shutil.rmtree(self.project)
        shutil.copytree(SOURCE / "examples/serve", self.project)
        self.prefix = self.folder / "prefix"
        self.execute("cmake", "--install", BUILD, "--prefix", self.prefix)

    def configure(self, generator, *options):
        found = (f"-DCMAKE_PREFIX_PATH={self.prefix}", f"-DCMAKE_CUDA_COMPILER={NVCC}")
        self.build(generator, *found, *options)

    def install_and_move(self):
        self.execute("cmake", "--install", "out", "--prefix", self.folder / "installed")
        shutil.rmtree(self.prefix)
        shutil.rmtree(self.folder / "out")
        return (self.folder / "installed").rename(self.folder / "moved") / "bin/serve"


class Served(ServedProject):
    def screen(self, program, gpu):
        """Returns what each call of kpk_prepare gave, and the kernels that were compiled."""
        run = self.execute(
            program, env=FAKE_DRIVER | {"FAKE_CUDA_DEVICES": gpu, "KPACK_LOG": "info", "KPACK_GUESSES": "0"}
        )
        return run.stdout.split(), compiled_in(run.stderr)

    def test_a_moved_install_compiles_nothing_on_a_listed_gpu_and_its_profile_on_another(self):
        source = self.project / "serve.cu"
        source.write_text(source.read_text() + SCREEN)
        self.configure("Ninja")
        self.rebuild()
        self.assertIn("no work to do", self.log)
        program = self.install_and_move()
        self.kpack("warm", program, "--device", "A100,L4", "--check")
        self.assertEqual(self.screen(program, "89")[1], [])
        steps, compiled = self.screen(program, "90")
        total = len(compiled)
        self.assertRegex(steps[0], f"/{total}/0$")
        self.assertEqual({step for step in steps if step.endswith("/1")}, {f"{total}/{total}/1"})
        self.assertNotIn("power<5>", "".join(compiled))

    def test_a_profile_that_no_longer_fits_fails_every_build_with_the_command_that_records_it(self):
        self.configure("Unix Makefiles")
        profile = self.project / "serve.profile"
        good = profile.read_text()
        profile.write_text(good.replace("halve", "third"))
        for _ in range(2):
            log = self.execute("cmake", "--build", "out", status=2).stderr
            (program,) = re.findall(r"run --record.*serve.profile.* -- (\S+)", log)
            self.assertTrue((self.folder / program).exists(), log)
        profile.write_text(good)
        self.rebuild()
        self.kpack("warm", "out/serve", "--device", "L4", "--check")


class OnGpu(ServedProject, GpuTest):
    def test_the_example_gives_its_result_and_shows_its_screen(self):
        self.configure("Ninja")
        run = self.execute(self.install_and_move())
        self.assertEqual(run.stdout, "The result is 16.\n")
        self.assertIn("100%", run.stderr)
