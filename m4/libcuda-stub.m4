# CUDA_RC_LIBCUDA_STUB
# Builds link/libcuda.so, with an empty function for each one in cuda.h, since
# a build machine may have neither a driver nor the toolkit's own stub. No file
# there bears its soname, so it is never loaded. Substitutes CUDA_LIBS. Call it
# after CUDA_RC_CUDA.
AC_DEFUN([CUDA_RC_LIBCUDA_STUB], [
AC_REQUIRE([CUDA_RC_LINK_DIR])
AC_MSG_CHECKING([whether a libcuda stub can be built])
# The macro reveals every version of a call, and the per-thread stream ones.
$CC -E -P -D__CUDA_API_VERSION_INTERNAL "$cuda_includedir/cuda.h" |
    tr '\n;' ' \n' |
    $SED -n 's/.*CUresult  *\(cu[[A-Za-z0-9_]]*\) *(.*/void \1(void) {}/p' |
    sort -u > conftest.c
AS_IF([$GREP cuInit conftest.c > /dev/null &&
       AC_RUN_LOG([$CC -shared -fPIC -Wl,-soname,libcuda.so.1 -o link/libcuda.so conftest.c])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_ERROR([cannot build a stub from $cuda_includedir/cuda.h; see config.log.])])
rm -f conftest.c
AC_SUBST([CUDA_LIBS], ["-L$LINK_DIR -lcuda"])
])
