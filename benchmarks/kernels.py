"""Whether `warmup` compiles every kernel, and each compiles for 64-bit Arm too: `python -m benchmarks.kernels`.

The Arm check takes the LLVM code that Numba made here through LLVM's Arm back end. It does not run the result.
"""

import importlib
import json
import os
import pkgutil
import tempfile
from unittest import mock

from llvmlite import binding

ARM = "aarch64-unknown-linux-gnu"


def _kernels():
    import fastseg.kernels

    for found in pkgutil.iter_modules(fastseg.kernels.__path__, "fastseg.kernels."):
        for name, kernel in vars(importlib.import_module(found.name)).items():
            if getattr(kernel, "targetoptions", {}).get("nogil") and kernel.__module__ == found.name:
                yield f"{found.name}.{name}", kernel


def _arm_bytes(code):
    """LLVM ends the process if it cannot compile an operation."""
    machine, module = binding.Target.from_triple(ARM).create_target_machine(opt=2), binding.parse_assembly(code)
    module.triple, module.data_layout = ARM, str(machine.target_data)
    return len(machine.emit_object(module))


def check():
    """This must come before Numba is imported, so that every kernel is compiled afresh."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(NUMBA_CACHE_DIR=cache, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
        from numba.core.codegen import JITCodeLibrary

        codes, finalize = [], JITCodeLibrary._finalize_specific

        def record(library):
            # This machine's back end puts its own operations into the code, so callers must get an earlier copy too.
            library._finalized = True
            library._get_module_for_linking()
            codes.append(library.get_llvm_str())
            finalize(library)

        with mock.patch.object(JITCodeLibrary, "_finalize_specific", record):
            importlib.import_module("fastseg").warmup()
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    kernels = dict(_kernels())
    return {
        "kernels": len(kernels),
        "left_cold_by_warmup": [name for name, kernel in kernels.items() if not kernel.signatures],
        "arm_bytes": sum(map(_arm_bytes, codes)),
    }


if __name__ == "__main__":
    print(json.dumps(check(), indent=1))
