# CUDA_RC_CUDA(MAJOR.MINOR)
# Finds a CUDA toolkit of at least that version. Substitutes CUDA_PREFIX and
# CUDA_CPPFLAGS.
AC_DEFUN([CUDA_RC_CUDA], [
AC_ARG_WITH([cuda],
    [AS_HELP_STRING([--with-cuda=DIR],
                    [CUDA toolkit, $1 or later @<:@default: that of the nvcc on
                     PATH, else /usr/local/cuda@:>@])],
    [], [with_cuda=yes])

cuda_remedy="Give a CUDA toolkit ($1 or later) with --with-cuda=DIR, or run
contrib/quickstart, which fetches one."

AC_MSG_CHECKING([for the CUDA toolkit])
AS_CASE([$with_cuda],
    [no],  [AC_MSG_ERROR([CUDA is required. $cuda_remedy])],
    [yes], [AS_IF([cuda_nvcc=`command -v nvcc`],
                  [cuda_nvcc=`readlink -f "$cuda_nvcc"`
                   CUDA_PREFIX=${cuda_nvcc%/*/*}],
                  [CUDA_PREFIX=/usr/local/cuda])],
    [CUDA_PREFIX=$with_cuda])
AS_IF([test ! -d "$CUDA_PREFIX"],
    [AC_MSG_ERROR([no CUDA toolkit in $CUDA_PREFIX. $cuda_remedy])])
CUDA_PREFIX=`cd "$CUDA_PREFIX" && pwd`
AC_MSG_RESULT([$CUDA_PREFIX])

# A conda prefix has the headers under targets/ only.
cuda_includedir=
for cuda_dir in "$CUDA_PREFIX"/targets/*/include "$CUDA_PREFIX/include"; do
    AS_IF([test -f "$cuda_dir/cuda.h"], [cuda_includedir=$cuda_dir])
done
AS_IF([test -z "$cuda_includedir"],
    [AC_MSG_ERROR([no cuda.h in $CUDA_PREFIX/include. $cuda_remedy])])

AS_IF([test ! -f "$cuda_includedir/nvtx3/nvToolsExt.h"],
    [AC_MSG_ERROR([no nvtx3/nvToolsExt.h in $cuda_includedir. $cuda_remedy])])

AC_MSG_CHECKING([the version of CUDA])
cuda_number=`$SED -n 's/^#define CUDA_VERSION  *//p' "$cuda_includedir/cuda.h"`
cuda_version=$((cuda_number / 1000)).$((cuda_number % 1000 / 10))
AC_MSG_RESULT([$cuda_version])
AS_IF([! printf '%s\n' $1 "$cuda_version" | sort -C -V],
    [AC_MSG_ERROR([CUDA $cuda_version in $CUDA_PREFIX is too old. $cuda_remedy])])

# Naming /usr/include would break the C++ library's #include_next.
AS_IF([test "$cuda_includedir" != /usr/include],
      [CUDA_CPPFLAGS="-isystem $cuda_includedir"])
AC_SUBST([CUDA_PREFIX])
AC_SUBST([CUDA_INCLUDEDIR], [$cuda_includedir])
AC_SUBST([CUDA_CPPFLAGS])
])
