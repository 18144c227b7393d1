# CUDA_RC_NVCC
# Finds the toolkit's programs that turn a kernel into a C array. Substitutes
# NVCC, NVCCFLAGS, NVCC_ARCH_FLAGS and BIN2C. Call it after CUDA_RC_CUDA.
AC_DEFUN([CUDA_RC_NVCC], [
AC_ARG_VAR([NVCCFLAGS], [more flags for nvcc, such as -ccbin g++-13])
AC_ARG_VAR([NVCC_ARCH_FLAGS],
           [GPUs to compile for @<:@default: -arch=all, which includes PTX@:>@])
# Not all-major: a Tegra GPU runs only the binary made for its own minor version.
: "${NVCC_ARCH_FLAGS:=-arch=all}"

AC_PATH_PROG([NVCC], [nvcc], [], [$CUDA_PREFIX/bin])
AS_IF([test -z "$NVCC"],
    [AC_MSG_ERROR([no nvcc in $CUDA_PREFIX/bin. $cuda_remedy])])
AC_PATH_PROG([BIN2C], [bin2c], [], [$CUDA_PREFIX/bin])
AS_IF([test -z "$BIN2C"],
    [AC_MSG_ERROR([no bin2c in $CUDA_PREFIX/bin. $cuda_remedy])])

AC_MSG_CHECKING([whether nvcc compiles a kernel])
echo '__global__ void kernel() {}' > conftest.cu
AS_IF([AC_RUN_LOG([$NVCC $NVCCFLAGS -fatbin -o conftest.fatbin conftest.cu])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_ERROR([$NVCC fails; config.log says why. If it rejects
the host compiler, name another with NVCCFLAGS='-ccbin PROGRAM'.])])
rm -f conftest.cu conftest.fatbin
])
