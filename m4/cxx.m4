# CUDA_RC_PROG_CXX
# AC_PROG_CXX settles for "g++" even where there is none, so try the compiler.
AC_DEFUN([CUDA_RC_PROG_CXX], [
AC_REQUIRE([AC_PROG_CXX])
AC_LANG_PUSH([C++])
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <cstddef>]])], [],
    [AC_MSG_ERROR([no working C++ compiler, which nvcc and the emulator need.
Install g++, or name one with CXX=PROGRAM.])])
AC_LANG_POP([C++])
])
