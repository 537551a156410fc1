"""The Python package, from the checkout and on the fake driver."""

import ctypes
import os
import signal
import struct
import sys
import threading
import time
from types import SimpleNamespace
from unittest import mock

from adapter_fixture import fatbin, ptx_image
from kpack_test import BUILD, FAKE_DRIVER, IS_SANITIZED, PTX_HEADER, SOURCE, ProgramTest

os.environ["KPACK_ROOT"] = str(BUILD)
sys.path.insert(0, str(SOURCE / "python"))
import kpack
from kpack import _abi
from kpack._arguments import Kind, Parameter, encode, parameter_names
from kpack._arrays import as_array, stream_handle

ARRAY = SimpleNamespace(__cuda_array_interface__={"data": (0x1234, False)})
FLOATS = Parameter(8, Kind.POINTER, "float*", Kind.FLOAT, 4)


def array(typestr="<f4", address=0x1234, **more):
    return SimpleNamespace(__cuda_array_interface__={"data": (address, False), "typestr": typestr, **more})


class Python(ProgramTest):
    def setUp(self):
        super().setUp()
        if IS_SANITIZED:
            self.skipTest("Python cannot load a library that was built with a sanitizer")
        self.driver = ctypes.CDLL(f"{FAKE_DRIVER['LD_LIBRARY_PATH']}/libcuda.so.1")
        self.loader = kpack.Loader(cache_dir=self.cache, jobs=1)

    def slow_package(self):
        return self.loader.open_code(ptx_image(*(f"k{i}" for i in range(30)), steps=1500)[3])

    def test_every_setting_can_be_given_by_name(self):
        other = self.folder / "other.json"
        loader = kpack.Loader(cache_dir=self.cache, isolation="process", KPACK_STATUS_FILE=other, guesses=0)
        loader.open_code(ptx_image("a")[3]).kernel("a")
        del loader
        self.assertTrue(other.exists())
        self.assertRaisesRegex(kpack.Error, "no setting 'isolate'; there are .*isolation", kpack.Loader, isolate="x")
        self.assertRaisesRegex(kpack.Error, "isolation: 'x' is not one of auto", kpack.Loader, isolation="x")

    def test_its_structures_are_the_headers(self):
        record = (SOURCE / "tests/api/abi.txt").read_text().splitlines()
        structures = {
            "counts": _abi.Counts,
            "progress": _abi.Progress,
            "options": _abi.Options,
            "request": _abi.Request,
            "estimate": _abi.Estimate,
            "kernel_info": _abi.KernelInfo,
            "launch_config": _abi.LaunchConfig,
        }
        for name, structure in structures.items():
            fields = {
                f"kpk_{name}.{field} at {getattr(structure, field).offset}, size {getattr(structure, field).size}"
                for field, _ in structure._fields_
            }
            self.assertEqual(fields, {line for line in record if line.startswith(f"kpk_{name}.")})

    def test_a_warm_up_moves_a_bar_on_the_calling_thread(self):
        class Bar:
            n = total = 0

            def update(self, more):
                self.n += more
                self.thread = threading.current_thread()

        package, bar = self.loader.open_code(ptx_image("a", "b")[3].decode()), Bar()
        self.assertEqual(package.kernel_names(), ["a", "b"])
        self.assertEqual(package.warm_up(kpack.show_in(bar), arch="sm_90").cached, 0)
        self.assertEqual((bar.n, bar.total, bar.thread), (2, 2, threading.current_thread()))
        self.assertEqual(package.warm_up(kernels="a", arch="sm_90").total, 1)

    def test_other_threads_run_during_a_wait_and_ctrl_c_ends_it(self):
        package = self.slow_package()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
        for wait in (lambda: package.warm_up(arch="sm_90"), lambda: [package.kernel(f"k{i}") for i in range(30)]):
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            self.assertRaises(KeyboardInterrupt, wait)
        self.assertLess(len(list(self.cache.glob("v1/*/*.kpe"))), 30)

    def test_a_look_up_makes_guesses_as_it_does_in_c(self):
        names = [f"_Z1tILi{size}EEvPj" for size in range(3)]
        loader = kpack.Loader(cache_dir=self.cache, jobs=16, guesses="auto", trace=self.folder / "trace.json")
        package = loader.open_code(ptx_image(*names, steps=1500)[3])
        package.kernel(names[0])
        deadline = time.monotonic() + 60
        while (self.folder / "trace.json").read_text().count('"cat":"compile"') < len(names):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def test_a_launch_is_checked_against_the_kernel(self):
        saxpy = self.loader.open(BUILD / "examples/saxpy.kpk").kernel("saxpy")
        self.assertEqual((saxpy.info.route, saxpy.info.parameter_sizes), ("exact-sass", [4, 8, 8]))
        self.assertGreater(saxpy.info.registers, 0)
        saxpy((1, 2), 32, 2, ARRAY, None)
        for arguments, message in (
            ((2, ARRAY), "takes 3 arguments"),
            ((ARRAY, ARRAY, ARRAY), "argument 1 .* not an array"),
            ((2, 1.5, ARRAY), "argument 2 .* not a float"),
        ):
            self.assertRaisesRegex(TypeError, message, saxpy, 1, 1, *arguments)
        self.assertRaisesRegex(kpack.Error, "argument 2 .* has 3 bytes", saxpy, 1, 1, 2, b"abc", ARRAY)
        self.assertRaisesRegex(ValueError, "grid or block", saxpy, -1, 1, 2, ARRAY, ARRAY)
        self.assertRaisesRegex(kpack.Error, "cannot open absent", kpack.open, "absent")

    def test_values_take_their_parameters_types(self):
        self.assertEqual(
            parameter_names("void f<A<1, 2>>(B<int, (E)1> const*, unsigned long)", 2),
            ["B<int, (E)1> const*", "unsigned long"],
        )
        self.assertEqual((parameter_names("f()", 0), parameter_names("plain", 1)), ([], [""]))
        for value, kind, name, expected in (
            (2, Kind.FLOAT, "float", struct.pack("f", 2)),
            (2, Kind.FLOAT, "", struct.pack("f", 2)),
            (ctypes.c_int32(2), Kind.FLOAT, "", struct.pack("f", 2)),
            (2, Kind.STRUCT, "__half", struct.pack("e", 2)),
            (2, Kind.STRUCT, "__nv_bfloat16", struct.pack("H", 0x4000)),
            (1.01171875, Kind.STRUCT, "__nv_bfloat16", struct.pack("H", 0x3F82)),  # A tie goes to the even one.
            (2.5, Kind.UNKNOWN, "", struct.pack("d", 2.5)),
            (-1, Kind.INTEGER, "short", b"\xff\xff"),
            (2**31, Kind.INTEGER, "unsigned int", b"\0\0\0\x80"),
            (ctypes.c_int32(7), Kind.UNKNOWN, "", b"\7\0\0\0"),
        ):
            self.assertEqual(encode(value, Parameter(len(expected), kind, name)), expected)
        self.assertRaises(OverflowError, encode, 2**31, Parameter(4, Kind.INTEGER, "int"))
        self.assertRaisesRegex(TypeError, "not a float", encode, 2.5, Parameter(4, Kind.INTEGER))
        self.assertRaisesRegex(TypeError, "a number cannot be", encode, 2, Parameter(8, Kind.STRUCT, "float2"))
        self.assertRaisesRegex(TypeError, "not on a GPU", encode, SimpleNamespace(ndim=1), FLOATS)
        streams = (5, SimpleNamespace(ptr=5), SimpleNamespace(cuda_stream=5))
        self.assertEqual([stream_handle(stream) for stream in streams], [5, 5, 5])

    def test_the_ptx_gives_the_types_of_an_extern_c_kernel(self):
        kernel = self.loader.open_code(PTX_HEADER + ".entry plain(.param .f32 a, .param .u32 b) { ret; }").kernel(
            "plain"
        )
        kernel(1, 1, 2, 2)
        self.assertRaisesRegex(TypeError, "argument 2 .* not a float", kernel, 1, 1, 2, 2.5)

    def test_an_array_must_hold_what_the_pointer_points_to(self):
        saxpy = self.loader.open(BUILD / "examples/saxpy.kpk").kernel("saxpy")
        for typestr in ("<f4", "<c8", "|u1"):
            saxpy(1, 1, 2, array(typestr), None)
        for typestr in ("<f8", "<i4", "<f2"):
            self.assertRaisesRegex(TypeError, "argument 2 .* not an array of", saxpy, 1, 1, 2, array(typestr), None)

    def test_a_launch_keeps_the_order_of_its_arrays_streams(self):
        saxpy = self.loader.open(BUILD / "examples/saxpy.kpk").kernel("saxpy")
        self.driver.fake_take_stream_log.restype = ctypes.c_char_p
        for arrays, stream, expected in (
            ((array(stream=2), array(stream=2)), None, ["launch on 2"]),
            ((array(stream=2), array(stream=1)), None, ["2 waits for 1", "launch on 2", "1 waits for 2"]),
            ((array(stream=2), array()), 0, ["0 waits for 2", "launch on 0", "2 waits for 0"]),
            ((array(stream=1), array()), 0, ["launch on 0"]),
        ):
            saxpy(1, 1, 2, *arrays, stream=stream)
            self.assertEqual(self.driver.fake_take_stream_log().decode().splitlines(), expected)

    def test_an_array_on_another_gpu_is_refused(self):
        saxpy = self.loader.open(BUILD / "examples/saxpy.kpk").kernel("saxpy")
        elsewhere = array(address=(1 << 32) + 64)
        self.assertRaisesRegex(
            ValueError, "argument 3 .* on GPU 1, and the launch on GPU 0", saxpy, 1, 1, 2, array(), elsewhere
        )
        self.assertRaises(TypeError, saxpy, 1, 1, 2, SimpleNamespace(data_ptr=lambda: 64), None)

    def test_streams_and_pointers_of_other_libraries_are_taken(self):
        handle = type("CUstream", (), {"__int__": lambda _: 5})()
        protocols = (SimpleNamespace(__cuda_stream__=lambda: (0, 5)), SimpleNamespace(__cuda_stream__=(0, 5)))
        for stream in (handle, ctypes.c_void_p(5), *protocols):
            self.assertEqual(stream_handle(stream), 5)
        self.assertRaisesRegex(TypeError, "a str is not a stream", stream_handle, "default")
        for pointer in (type("CUdeviceptr", (), {"__int__": lambda _: 9})(), type("MemoryPointer", (), {"ptr": 9})()):
            self.assertEqual(encode(as_array(pointer, 0), FLOATS), struct.pack("P", 9))

    def test_a_dlpack_array_gives_its_address_and_learns_the_stream(self):
        make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)
        capsule, streams = make(("PyCapsule_New", ctypes.pythonapi)), []
        on_gpu, on_cpu = (struct.pack("PiiiiPPQ", 0x1000, device, 0, 1, 0, 0, 0, 8) for device in (2, 1))
        versioned = bytes(32) + on_gpu

        def export(stream):
            streams.append(stream)
            return capsule(on_gpu, b"dltensor", None)

        exporter = SimpleNamespace(__dlpack__=export, __dlpack_device__=lambda: (2, 0))
        for value in (exporter, capsule(versioned, b"dltensor_versioned", None)):
            self.assertEqual(encode(as_array(value, 0), FLOATS), struct.pack("P", 0x1008))
        saxpy = self.loader.open(BUILD / "examples/saxpy.kpk").kernel("saxpy")
        saxpy(1, 1, 2, exporter, None, stream=2)
        # As in JAX, an interface that names no stream does not say that the array is ready.
        saxpy(1, 1, 2, SimpleNamespace(**vars(exporter), **vars(array())), None, stream=2)
        self.assertEqual(streams, [1, 2, 2])
        for tensor, name, message in ((on_cpu, b"dltensor", "not on a GPU"), (on_gpu, b"used_dltensor", "consumed")):
            self.assertRaisesRegex(
                TypeError, f"argument 2 .*{message}", saxpy, 1, 1, 2, capsule(tensor, name, None), None
            )

    def test_a_launch_takes_cupys_form_and_attributes(self):
        saxpy = self.loader.open(BUILD / "examples/saxpy.kpk").kernel("saxpy")
        saxpy((4,), (32,), (2, ARRAY, ARRAY), shared_mem=16, cluster=2, dependent=True, attributes={8: -1})
        saxpy(grid=(1,), block=(1,), args=(2, ARRAY, ARRAY))
        self.assertRaisesRegex(kpack.Error, "60000 shared bytes", saxpy, 1, 1, [2, ARRAY, ARRAY], shared_mem=60000)
        for form in ({"cluster": 2}, {"attributes": {4: struct.pack("3I", 2, 1, 1)}}):
            self.assertRaisesRegex(kpack.Error, "cannot launch .* 3x1x1 blocks", saxpy, 3, 1, 2, ARRAY, ARRAY, **form)

    def test_a_variable_is_an_array_that_keeps_its_package(self):
        variable = self.loader.open_code(ptx_image("a", declarations=".global .u32 vtable[6];\n")[3]).variable("vtable")
        interface = variable.view("<f4").__cuda_array_interface__
        self.assertEqual((variable.size, interface["shape"], interface["data"][0]), (24, (6,), variable.address))
        self.assertEqual(variable.package.kernel_names(), ["a"])
        self.assertRaisesRegex(TypeError, "24 bytes", variable.view, "<c16")

    def test_a_warm_up_goes_on_behind_the_caller_and_the_estimate_follows(self):
        package = self.loader.open_code(ptx_image("a", "b", "c", steps=300)[3], "three")
        self.assertEqual(package.estimate(arch="sm_90", kernels="a").units, 1)
        warmup = package.start_warm_up(arch="sm_90")
        warmup.pause()
        self.assertFalse(warmup.wait(0.05))
        self.assertGreater(package.estimate(arch="sm_90").units_to_compile, 0)
        warmup.resume()
        self.assertTrue(warmup.wait())
        self.assertEqual(package.estimate(arch="sm_90"), kpack.Estimate(3, 0, 0, 0))
        self.assertEqual(
            [
                repr(each)
                for each in (warmup, package, package.kernel("a"), kpack.Loader(jobs=2, remote_token="secret"))
            ],
            [
                "<kpack.Warmup: 3 of 3 units, ready>",
                "<kpack.Package 'three': 3 kernels>",
                "<kpack.Kernel a in three, by ptx>",
                "kpack.Loader(jobs=2, remote_token=...)",
            ],
        )

    def test_the_tools_answers_are_functions(self):
        patch = mock.patch.dict(os.environ, KPACK_CACHE_DIR=str(self.cache))
        patch.start()
        self.addCleanup(patch.stop)
        self.assertIn(f"kpack {kpack.__version__} ", self.kpack("-V").stdout)
        stock, copy = self.write("k.fatbin", fatbin(ptx_image("a"))), self.folder / "fixed.fatbin"
        self.assertRegex(repr(kpack.explain(stock, ["H100", "T4"])), "H100: runs at once.*\n.*T4: cannot run")
        self.assertFalse(kpack.check(stock, "H100", require="sass"))
        before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        self.assertFalse(kpack.check(stock, "H100", require="sass"))
        signal.signal(signal.SIGCHLD, before)
        self.assertRaisesRegex(kpack.Error, "no SASS for sm_75.*allow_gaps", kpack.retarget, stock, copy, "T4")
        self.assertEqual(kpack.retarget(stock, copy, "H100")["compiled"], 1)
        self.assertTrue(kpack.check([copy], "H100", driver=580, require="sass"))
        self.assertRaisesRegex(kpack.Error, "cannot open", kpack.explain, "-absent", "H100")

        entries, export, other = kpack.cache.stats()["entries"], self.folder / "e.kpx", self.folder / "other"
        self.assertEqual(kpack.cache.export(export)["exported"], entries)
        self.assertEqual(kpack.cache.import_(export, other)["imported"], entries)
        self.assertTrue(kpack.cache.verify(other))
        self.assertEqual(
            (kpack.cache.prune(max_size=0)["removed"], kpack.cache.clear(other)["removed"]), (entries, entries)
        )
