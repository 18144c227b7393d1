include $(top_srcdir)/config/common.am

AM_TESTS_ENVIRONMENT = export NM='$(NM)';

TESTS      = test_names.sh
EXTRA_DIST = $(TESTS) names.txt
