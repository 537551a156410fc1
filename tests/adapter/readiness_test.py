"""What a start-up probe sees of a program that loads its code late."""

from adapter_fixture import AdapterTest, fatbin, ptx_image
from kpack_test import compiled_in

PATIENT = {"KPACK_READY_TIMEOUT": "120"}


class Readiness(AdapterTest):
    def setUp(self):
        super().setUp()
        self.late = self.library("liblate.so", one=fatbin(ptx_image("a", "b")))

    def profile(self, text):
        return ("--profile", self.write("p", text))

    def test_it_is_not_ready_until_the_library_that_the_profile_names_is_open_and_compiled(self):
        steps = ("init", "pause", f"open={self.late}", "load=one", "pause")
        with self.paused(*steps, flags=self.profile("a @ liblate.so#1\nstale @ liblate.so#1\n"), env=PATIENT) as child:
            self.assertEqual(self.wait_for_status("done")["adapter"]["awaited_names"], 2)
            self.assertIn("is not ready: no code loaded yet", self.kpack("status", "--ready", status=1).stdout)
            print(file=child.stdin, flush=True)
            status = self.wait_for_status("ready")
            self.assertEqual((status["needed"]["done"], status["adapter"]["unknown_names"]), (1, 1))
            self.kpack("status", "--ready")
        self.assertEqual(compiled_in(self.log), ["a"])
        self.assertNotIn("no longer waiting", self.log)

    def test_code_that_never_comes_is_awaited_for_the_stated_time(self):
        flags = self.profile("a @ liblate.so#1\nmade @ memory\n")
        for timeout, message in (("1", True), ("1s", True), ("0", False)):
            with self.paused("init", "pause", flags=flags, env={"KPACK_READY_TIMEOUT": timeout}):
                self.wait_for_status("ready")
            self.assertEqual("no longer waiting for the code of 2 names" in self.log, message)

    def test_code_from_memory_does_not_hold_readiness(self):
        with self.paused("init", "pause", flags=self.profile("made @ memory\n")):
            self.assertEqual(self.wait_for_status("ready")["held_by"], [])
        self.assertNotIn("no longer waiting", self.log)

    def test_the_status_says_what_holds_it_until_the_program_has_fallen_idle(self):
        with self.paused("init", "pause", flags=self.profile("a @ liblate.so#1\n")):
            self.assertRegex(self.wait_for_status("held_by")["held_by"][0], "no code loaded yet .* a @ liblate.so#1")
            self.wait_for_status("ready")
        self.assertIn("no longer waiting for the code of 1 name", self.log)
