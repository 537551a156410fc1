"""The C# sample that retargets an installed program."""

from adapter_fixture import fatbin, ptx_image
from kpack_test import SOURCE
from retarget_fixture import pe_image
from wine_fixture import WINDOWS_TOOL, WineTest, on_windows


class Installer(WineTest):
    def test_the_drivers_compiler_cures_a_folder_with_progress(self):
        self.needs_tool()
        self.write("my é核 app/k.dll", pe_image([fatbin(ptx_image("a")), fatbin(ptx_image("b"))]))
        self.execute(
            "mcs", "-r:System.Runtime.Serialization", "-out:setup.exe", SOURCE / "examples/installer/Retarget.cs"
        )
        env = {"KPACK_PTXAS": "none", "CUDA_DISABLE_PTX_JIT": "0"}
        arguments = (on_windows(WINDOWS_TOOL), on_windows(self.folder / "my é核 app"))
        self.assertIn("100%, 0 s left", self.dotnet(self.folder / "setup.exe", *arguments, env=env).stdout)
        self.kpack("check", "my é核 app", "--device", "sm_90", "--require", "sass")
        self.dotnet(self.folder / "setup.exe", *arguments, env=env)
