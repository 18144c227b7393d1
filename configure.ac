AC_PREREQ([2.69])
AC_INIT([ucx-cuda-rc], [0.2.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([test-driver])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

m4_ifndef([PKG_PREREQ], [m4_fatal([pkg.m4 is missing: install pkg-config])])

AC_PROG_CC
CUDA_RC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

CUDA_RC_UCX([1.19], [1.23])
CUDA_RC_CUDA([12.4])
CUDA_RC_UCX_CUDA
CUDA_RC_NVCC
CUDA_RC_LIBCUDA_STUB
CUDA_RC_CHECK
CUDA_RC_WARNINGS
CUDA_RC_ASSERTIONS
CUDA_RC_SANITIZERS

AC_SUBST([BASE_CPPFLAGS],
         ['-D_GNU_SOURCE $(ASSERT_CPPFLAGS) -I$(top_srcdir)/src $(UCX_CPPFLAGS) $(CUDA_CPPFLAGS)'])
AC_SUBST([BASE_CFLAGS],
         ['-std=gnu11 -pthread $(WARNING_FLAGS) $(SANITIZER_FLAGS)'])
AC_SUBST([BASE_CXXFLAGS], ['-pthread $(WARNING_FLAGS) $(SANITIZER_FLAGS)'])

AC_CONFIG_FILES([Makefile
                 src/Makefile
                 src/common/Makefile
                 src/uct/cuda_ipc_rc/Makefile
                 src/ucp_ext/Makefile
                 src/ucp_ext/ucx-ucp-ext.pc
                 src/tools/perf/Makefile
                 src/tools/perf/gpu/Makefile
                 examples/Makefile
                 man/Makefile
                 test/emulator/Makefile
                 test/emulator/cudart.map
                 test/common/Makefile
                 test/compat/Makefile
                 test/conformance/Makefile
                 test/uct/Makefile
                 test/ucp_ext/Makefile
                 test/fuzz/Makefile
                 test/tools/perf/Makefile])
AC_CONFIG_FILES([test/run-test
                 test/stock/ucx_info:config/stock-program.in
                 test/stock/ucx_perftest:config/stock-program.in],
                [chmod +x "$ac_file"])
AC_OUTPUT

AC_MSG_NOTICE([configured with
  UCX         $ucx_version in $UCX_PREFIX
  CUDA        $cuda_version in $CUDA_PREFIX
  Check       $have_check
  -Werror     $enable_werror
  Assertions  $enable_assertions
  Sanitizers  $sanitizers
  Prefix      $prefix])
