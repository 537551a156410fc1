"""Modules with kernels that wait. The double of the driver goes by their names, and kpack by their code."""

from adapter_fixture import PTX, fatbin
from kpack_test import PTX_HEADER, kernel_ptx

HELD_UP = 702 % 256  # What the double gives for a load that would hang.
OUT_OF_MEMORY = 2
POLL = ".reg .pred %q;\nagain:\n{} %s, [%p+8]{};\nsetp.eq.u32 %q, %s, 0;\n@%q bra again;\n"
BODIES = {
    "waiter": POLL.format("ld.volatile.u32", ""),
    "handshake_waiter": POLL.format("atom.exch.b32", ", 0"),
    "locker": POLL.format("atom.exch.b32", ", 0"),
    "reader": "ld.global.u32 %s, [vsmall];\n",
    "large_reader": "ld.global.u32 %s, [vlarge];\n",
}
DECLARATIONS = {"reader": ".global .u32 vsmall;\n", "large_reader": ".global .align 4 .b8 vlarge[8000000];\n"}


def module_of(*kernels, isa=(8, 0)):
    """A kernel that BODIES does not name does nothing special, even if the double takes it for a waiter."""
    text = PTX_HEADER.replace("8.0", f"{isa[0]}.{isa[1]}") + "".join(DECLARATIONS.get(name, "") for name in kernels)
    text += "".join(kernel_ptx(name, extra=BODIES.get(name, "")) for name in kernels)
    return fatbin((PTX, 80, isa, text.encode()))
