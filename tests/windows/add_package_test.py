"""kpack_add_package in a project that is cross-built, with kpack.exe as its tool."""

import shutil

from adapter_fixture import ptx_image
from kpack_test import SOURCE
from wine_fixture import PROGRAMS, WINDOWS_TOOL, WineTest, on_windows

PROJECT = f"""cmake_minimum_required(VERSION 3.22)
project(user CXX)
add_executable(kpack::tool IMPORTED)
set_target_properties(kpack::tool PROPERTIES IMPORTED_LOCATION "${{CMAKE_SOURCE_DIR}}/tool.sh")
add_library(kpack::kpack INTERFACE IMPORTED)
target_include_directories(kpack::kpack INTERFACE "{SOURCE}/include")
target_link_libraries(kpack::kpack INTERFACE "{PROGRAMS}/../lib/kpack.lib" -static)
include("{SOURCE}/cmake/KpackAddPackage.cmake")

kpack_add_package(inside INPUTS a.ptx EMBED)
kpack_add_package(beside INPUTS b.ptx)
add_executable(app app.cpp)
target_link_libraries(app PRIVATE inside beside)
"""
PROGRAM = """#include <beside.hpp>
#include <inside.hpp>
int main() {
  inside::a({}, static_cast<void*>(nullptr));
  beside::b({}, static_cast<void*>(nullptr));
  return 42;
}
"""


class AddPackage(WineTest):
    def test_a_package_is_found_in_the_program_in_the_build_tree_and_beside_a_moved_program(self):
        self.needs_tool()
        self.write("CMakeLists.txt", PROJECT)
        self.write("app.cpp", PROGRAM)
        self.write("tool.sh", f'#!/bin/sh\nexec wine "{WINDOWS_TOOL}" "$@"\n').chmod(0o755)
        for kernel in "ab":
            self.write(f"{kernel}.ptx", ptx_image(kernel)[3])
        build, moved = self.folder / "built é核", self.folder / "moved é核"
        self.execute("cmake", "-S.", "-B", build, "-GNinja", "--toolchain", SOURCE / "cmake/windows.cmake")
        self.execute("cmake", "--build", build, env=self.for_wine())
        moved.mkdir()
        shutil.copy(build / "app.exe", moved)
        env = {"WINEPATH": on_windows(PROGRAMS)}
        self.wine(moved / "app.exe", env=env, status=42)
        shutil.copy(build / "beside.kpk", moved)
        shutil.rmtree(build)
        self.wine(moved / "app.exe", env=env, status=42)

    def test_an_object_that_kpack_did_not_make_is_kept(self):
        own = self.write("own.obj", "mine")
        command = ("header", self.package("a"), "-o", "k.hpp", "--namespace", "k", "--windows-object", own)
        self.assertIn("did not make it", self.kpack(*command, status=2).stderr)
        self.assertEqual(own.read_text(), "mine")
