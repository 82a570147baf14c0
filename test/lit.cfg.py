# ruff: noqa: F821 (lit supplies `config`)
import os
import platform

import lit.formats

config.name = "RPTQ"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = [
    "Emulator",
    "Sanitized",
    "gpu",
    "installed",
    "python",
    "shapes",
    "stored",
    "unit",
]
config.test_source_root = f"{config.rptq_source}/test"
config.test_exec_root = f"{config.rptq_build}/test"
config.environment["PATH"] = os.pathsep.join(
    [f"{config.rptq_build}/bin", config.llvm_tools, os.environ["PATH"]]
)
config.environment["XDG_DATA_HOME"] = f"{config.rptq_build}/test/data"
config.available_features.add(platform.machine())
config.substitutions.append(("%{block}", f"{config.rptq_source}/examples/opt_block.mlir"))
config.substitutions.append(("%{rows}", f"{config.rptq_source}/examples/opt_block_input.txt"))
config.substitutions.append(("%{bin}", f"{config.rptq_build}/bin"))
