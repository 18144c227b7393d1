# CUDA_RC_SANITIZERS
# Substitutes SANITIZER_FLAGS, and SANITIZER_RUNTIME: the library that an
# uninstrumented program must preload before it loads anything of this build.
# Call it after CUDA_RC_UCX.
AC_DEFUN([CUDA_RC_SANITIZERS], [
AC_ARG_ENABLE([asan],
    [AS_HELP_STRING([--enable-asan],
                    [build with AddressSanitizer and UndefinedBehaviorSanitizer])],
    [], [enable_asan=no])
AC_ARG_ENABLE([tsan],
    [AS_HELP_STRING([--enable-tsan], [build with ThreadSanitizer])],
    [], [enable_tsan=no])

AS_CASE([$enable_asan,$enable_tsan],
    [yes,yes], [AC_MSG_ERROR([give only one of --enable-asan and --enable-tsan.])],
    [yes,*],   [sanitizers=address,undefined sanitizer_library=libasan.so],
    [*,yes],   [sanitizers=thread sanitizer_library=libtsan.so],
    [sanitizers=none])

AS_IF([test "$sanitizers" != none], [
    # The module would be preloaded, and the runtime with it, into every shell.
    AS_IF([test "$UCX_FINDS_MODULES" = no],
          [AC_MSG_ERROR([the sanitizers need UCX 1.22 or later.])])
    SANITIZER_FLAGS="-fsanitize=$sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"
    SANITIZER_RUNTIME=`$CC -print-file-name=$sanitizer_library`

    AC_MSG_CHECKING([whether $CC links with -fsanitize=$sanitizers])
    sanitizer_saved_CFLAGS=$CFLAGS
    CFLAGS="$CFLAGS $SANITIZER_FLAGS"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[#ifdef __clang__
                                      #error Clang links its runtime statically
                                      #endif]])],
        [AC_MSG_RESULT([yes])],
        [AC_MSG_ERROR([the sanitizers need GCC and its $sanitizer_library.])])
    CFLAGS=$sanitizer_saved_CFLAGS
])
AC_SUBST([SANITIZER_FLAGS])
AC_SUBST([SANITIZER_RUNTIME])
AC_SUBST([enable_asan])
AC_SUBST([enable_tsan])
])
