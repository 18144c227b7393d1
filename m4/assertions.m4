# CUDA_RC_ASSERTIONS
# Substitutes ASSERT_CPPFLAGS. The option has the name of UCX's own.
AC_DEFUN([CUDA_RC_ASSERTIONS], [
AC_ARG_ENABLE([assertions],
    [AS_HELP_STRING([--enable-assertions], [check invariants at run time])],
    [], [enable_assertions=no])
AS_IF([test "$enable_assertions" = yes], [ASSERT_CPPFLAGS=-DENABLE_ASSERT])
AC_SUBST([ASSERT_CPPFLAGS])
])
