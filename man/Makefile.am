include $(top_srcdir)/config/common.am
