# CUDA_RC_UCX_CUDA
# Substitutes UCX_CUDA_MAJOR: the version of libcudart that UCX was built for,
# which need not be our toolkit's. Call it after CUDA_RC_UCX and CUDA_RC_CUDA.
AC_DEFUN([CUDA_RC_UCX_CUDA], [
AC_MSG_CHECKING([which CUDA runtime UCX needs])
ucx_cudart=`$OBJDUMP -p "$UCX_LIBDIR/ucx/libucm_cuda.so.0" 2>&AS_MESSAGE_LOG_FD |
    $SED -n 's/^ *NEEDED  *libcudart/libcudart/p'`
AC_MSG_RESULT([${ucx_cudart:-none}])

cuda_major=${cuda_version%.*}
UCX_CUDA_MAJOR=`echo "${ucx_cudart:-.so.$cuda_major}" | cut -d . -f 3`

# A wheel brings its own, under a longer name.
AS_IF([test "$ucx_cudart" = "libcudart.so.$UCX_CUDA_MAJOR" &&
       test "$UCX_CUDA_MAJOR" != "$cuda_major"],
    [AC_MSG_WARN([this UCX needs $ucx_cudart, and the toolkit is CUDA $cuda_version.
On a GPU, put that library on LD_LIBRARY_PATH.])])
AC_SUBST([UCX_CUDA_MAJOR])
])
