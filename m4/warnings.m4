# CUDA_RC_WARNINGS
# Substitutes WARNING_FLAGS. A release must survive the new warnings of later
# compilers, so only a git checkout gets -Werror unasked.
AC_DEFUN([CUDA_RC_WARNINGS], [
AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror],
                    [treat warnings as errors @<:@default: in a git checkout@:>@])],
    [],
    [AS_IF([test -e "$srcdir/.git"], [enable_werror=yes], [enable_werror=no])])

WARNING_FLAGS="-Wall -Wextra -Wno-unused-parameter"
AS_IF([test "$enable_werror" = yes], [WARNING_FLAGS="$WARNING_FLAGS -Werror"])
AC_SUBST([WARNING_FLAGS])
])
