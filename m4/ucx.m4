# CUDA_RC_UCX(OLDEST, NEWEST)
# Finds an installed UCX of a release series in that range. Substitutes
# UCX_PREFIX, UCX_LIBDIR, UCX_CPPFLAGS, UCX_LDFLAGS, and UCX_FINDS_MODULES:
# whether it loads a module that it was not built with.
AC_DEFUN([CUDA_RC_UCX], [
AC_REQUIRE([CUDA_RC_LINK_DIR])
AC_ARG_WITH([ucx],
    [AS_HELP_STRING([--with-ucx=DIR],
                    [prefix of UCX $1 to $2 @<:@default: ask pkg-config@:>@])],
    [], [with_ucx=yes])

AC_ARG_ENABLE([rpath],
    [AS_HELP_STRING([--disable-rpath],
                    [do not name the directory of UCX in what is built])],
    [], [enable_rpath=yes])

ucx_remedy="Give the prefix of UCX $1 to $2 with --with-ucx=DIR, or run
contrib/quickstart, which fetches one."

AC_MSG_CHECKING([for UCX])
AS_CASE([$with_ucx],
    [no],  [AC_MSG_ERROR([UCX is required. $ucx_remedy])],
    [yes], [PKG_CHECK_EXISTS([ucx], [],
                [AC_MSG_ERROR([pkg-config knows no UCX. $ucx_remedy])])
            UCX_PREFIX=`$PKG_CONFIG --variable=prefix ucx`],
    [UCX_PREFIX=$with_ucx])
AS_IF([test ! -f "$UCX_PREFIX/include/uct/api/version.h"],
    [AC_MSG_ERROR([no UCX headers in $UCX_PREFIX/include. $ucx_remedy])])
UCX_PREFIX=`cd "$UCX_PREFIX" && pwd`
AC_MSG_RESULT([$UCX_PREFIX])

AC_MSG_CHECKING([the version of UCX])
ucx_version=`$SED -n 's/^#define UCT_VERNO_STRING *"\(.*\)"/\1/p' \
    "$UCX_PREFIX/include/uct/api/version.h"`
AC_MSG_RESULT([$ucx_version])
ucx_series=`echo "$ucx_version" | cut -d . -f 1,2`
AS_IF([! printf '%s\n' $1 "$ucx_series" $2 | sort -C -V],
    [AC_MSG_ERROR([UCX $ucx_version in $UCX_PREFIX is not supported. $ucx_remedy])])
AS_IF([printf '%s\n' 1.22 "$ucx_series" | sort -C -V],
      [UCX_FINDS_MODULES=yes], [UCX_FINDS_MODULES=no])

UCX_LIBDIR=
for ucx_dir in "lib/`$CC -print-multiarch`" lib64 lib; do
    AS_IF([test -f "$UCX_PREFIX/$ucx_dir/libuct.so"],
          [UCX_LIBDIR=`cd "$UCX_PREFIX/$ucx_dir" && pwd`])
done
AS_IF([test -z "$UCX_LIBDIR"],
    [AC_MSG_ERROR([no libuct.so under $UCX_PREFIX. $ucx_remedy])])

# Keep -L away from UCX's own directory: libtool would follow the .la files of
# a relocated UCX to nowhere, and a conda prefix would bring its own libstdc++.
for ucx_lib in ucm ucs uct ucp; do
    ln -sf "$UCX_LIBDIR/lib$ucx_lib.so" link/
done

# New dtags make the run path a RUNPATH, which LD_LIBRARY_PATH overrides.
ucx_ldflags="-Wl,--enable-new-dtags"
AS_IF([test "$enable_rpath" = yes], [ucx_rpath=rpath], [ucx_rpath=rpath-link])
AS_IF([test "$UCX_PREFIX" != /usr],
      [UCX_CPPFLAGS="-isystem $UCX_PREFIX/include"
       ucx_ldflags="$ucx_ldflags -Wl,-$ucx_rpath,$UCX_LIBDIR"])

ucx_saved_LIBS=$LIBS
LIBS="-Llink $ucx_ldflags -lucp -luct -lucs $LIBS"
AC_CHECK_FUNC([ucp_init_version], [],
    [AC_MSG_ERROR([cannot link with the UCX in $UCX_LIBDIR; config.log says why.])])
LIBS=$ucx_saved_LIBS

AC_SUBST([UCX_PREFIX])
AC_SUBST([UCX_LIBDIR])
AC_SUBST([UCX_FINDS_MODULES])
AC_SUBST([UCX_CPPFLAGS])
AC_SUBST([UCX_LDFLAGS], ["-L$LINK_DIR $ucx_ldflags"])
])
