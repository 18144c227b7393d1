ucx: ["1.22"]
# The oldest of its major version, so that every driver for that will do.
cuda_version: ["13.0"]
c_compiler_version: ["14"]
cxx_compiler_version: ["14"]
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
