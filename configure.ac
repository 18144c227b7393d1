AC_PREREQ([2.69])
AC_INIT([ucx-cuda-rc], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

AC_ARG_WITH([ucx], [AS_HELP_STRING([--with-ucx=DIR], [UCX prefix])])
AC_SUBST([UCX_PREFIX], [$with_ucx])
AC_SUBST([UCX_CPPFLAGS], ["-isystem $with_ucx/include"])
AC_SUBST([UCX_LDFLAGS], ["-L$with_ucx/lib -Wl,-rpath-link,$with_ucx/lib"])

AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda=DIR], [CUDA toolkit])])
AC_SUBST([CUDA_CPPFLAGS], ["-isystem $with_cuda/include"])
AC_SUBST([CUDA_LIBS], ["-L$with_cuda/lib64/stubs -lcuda"])
AC_SUBST([NVCC], [$with_cuda/bin/nvcc])
AC_SUBST([BIN2C], [$with_cuda/bin/bin2c])
AC_SUBST([NVCC_ARCH_FLAGS], [-arch=all-major])

PKG_CHECK_MODULES([CHECK], [check])

AC_SUBST([BASE_CPPFLAGS], ['-D_GNU_SOURCE -I$(top_srcdir)/src $(UCX_CPPFLAGS) $(CUDA_CPPFLAGS)'])
AC_SUBST([BASE_CFLAGS], ["-std=gnu11 -pthread -Wall -Wextra -Wno-unused-parameter -Werror"])
AC_SUBST([BASE_CXXFLAGS], ["-pthread -Wall -Wextra -Wno-unused-parameter -Werror"])

AC_CONFIG_FILES([Makefile
                 src/common/Makefile
                 src/uct/cuda_ipc_rc/Makefile
                 test/emulator/Makefile
                 test/common/Makefile
                 test/conformance/Makefile
                 test/uct/Makefile
                 test/perf/Makefile])
AC_CONFIG_FILES([test/run-test], [chmod +x test/run-test])
AC_OUTPUT
