"""Compiles the launches in a pickle for real cards. It needs none, but must not be interpreting."""

import pickle
import sys
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from fastmetrics.engines.cuda import kernels


def compile_launch(name, arguments, arch):
    """An argument is a type, or else a constant, as a None or an integer 1 becomes on a card."""
    kernel, signature, constants = getattr(kernels, name), {}, {}
    for parameter, given in zip(kernel.params, arguments, strict=True):
        if given == 1 and not parameter.is_constexpr and parameter.do_not_specialize:
            given = "i32"
        signature[parameter.name] = given if isinstance(given, str) else "constexpr"
        if not isinstance(given, str):
            constants[parameter.name] = given
    source, target = ASTSource(kernel, signature, constants), GPUTarget("cuda", arch, 32)
    return triton.compile(source, target, {"enable_fp_fusion": False})


if __name__ == "__main__":
    for launch in pickle.loads(Path(sys.argv[1]).read_bytes()):
        built = compile_launch(*launch, int(sys.argv[2]))
        assert built.asm["cubin"]
        # On a card these two are approximate.
        assert "div.full.f32" not in built.asm["ptx"], launch
        assert "ex2.approx.f32" not in built.asm["ptx"], launch
        print(launch[0])
