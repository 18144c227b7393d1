# CUDA_RC_LINK_DIR
# Makes link/ in the build tree. It holds what -l may find of UCX and the CUDA
# driver, and is never searched at run time.
AC_DEFUN([CUDA_RC_LINK_DIR], [
AS_MKDIR_P([link])
AC_SUBST([LINK_DIR], ['$(abs_top_builddir)/link'])
])
