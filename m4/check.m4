# CUDA_RC_CHECK
# Finds Check, which only "make check" needs. Substitutes CHECK_CFLAGS and
# CHECK_LIBS, and sets the conditional HAVE_CHECK.
AC_DEFUN([CUDA_RC_CHECK], [
PKG_CHECK_MODULES([CHECK], [check >= 0.15], [have_check=yes],
    [have_check=no
     AC_MSG_WARN([no Check 0.15 or later: "make check" needs the package "check".])])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])
])
