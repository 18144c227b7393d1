include $(top_srcdir)/config/common.am

# make check only compiles the targets, as libFuzzer needs Clang.
check_LIBRARIES      = libtargets.a
libtargets_a_SOURCES = fuzz.h fuzz_address.c fuzz_channel.c fuzz_collective.c \
	fuzz_key.c fuzz_list_address.c fuzz_list_manifest.c fuzz_list_message.c \
	fuzz_message.c fuzz_queue.c

FUZZ_CC     = clang
FUZZ_CFLAGS = -std=gnu11 -g -O1 $(WARNING_FLAGS) -fno-omit-frame-pointer \
	-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
FUZZ_FLAGS  = -seed=1 -max_total_time=4

fuzzers    = fuzz_address fuzz_channel fuzz_collective fuzz_key fuzz_list_address \
             fuzz_list_manifest fuzz_list_message fuzz_message fuzz_queue
runs       = $(addsuffix .run,$(fuzzers))
parser_dir = $(top_srcdir)/src/uct/cuda_ipc_rc
list_dir   = $(top_srcdir)/src/ucp_ext/list

list_kernel = $(top_builddir)/src/ucp_ext/list/strides_kernel.fatbin.h

# A little more than the longest valid input, and that from the first run.
fuzz_address_length = 64
fuzz_channel_length = 1100
fuzz_key_length     = 256
fuzz_message_length = 5200
fuzz_queue_length   = 256

# Lists have no such limit. These hold a few arrays, or some dozens of steps.
fuzz_list_address_length  = 64
fuzz_list_manifest_length = 320
fuzz_list_message_length  = 150

# Some dozens of changes to sound records
fuzz_collective_length = 200

fuzz_address: $(parser_dir)/iface/address.c
fuzz_channel: $(top_srcdir)/src/ucp_ext/channel/wire.c
fuzz_collective: $(patsubst %,$(list_dir)/../collective/%,board.c plan.c record.c \
	reduce.c *.h)
fuzz_key: $(parser_dir)/base/key.c
fuzz_message: $(parser_dir)/base/message.c $(parser_dir)/base/key.c
fuzz_list_address: $(list_dir)/address.c
fuzz_list_manifest fuzz_list_message: $(list_dir)/*.h $(list_dir)/../base/log.c \
	$(top_srcdir)/src/common/asan.c $(patsubst %,$(list_dir)/%.c,access address \
	arrays buffer calls copier data format listener manifest match message path \
	peer progress protocol queue request route staging strides) $(list_kernel)

$(list_kernel):
	$(MAKE) -C $(top_builddir)/src/ucp_ext list/$(@F)

# They move host arrays and name no stream, so they call neither CUDA nor a waiter.
# UCS's lists compute their offsets from a null pointer.
fuzz_list_manifest fuzz_list_message: FUZZ_CFLAGS += -no-pie \
	-I$(top_builddir)/src/ucp_ext/list \
	-fno-sanitize=null,object-size -Wl,--unresolved-symbols=ignore-all

$(fuzzers): fuzz_%: fuzz_%.c fuzz.h $(parser_dir)/*/*.h
	$(AM_V_CCLD)$(FUZZ_CC) $(AM_CPPFLAGS) $(CPPFLAGS) $(FUZZ_CFLAGS) \
		-o $@ $(filter %.c,$^)

$(runs): %.run: %
	$(AM_V_at)./$< -max_len=$($<_length) -len_control=0 -use_value_profile=1 \
		-artifact_prefix=$<. $(FUZZ_FLAGS) > $<.log 2>&1 || \
		{ tail -n 100 $<.log; exit 1; }
	@sed -n 's/^Done/$<:/p' $<.log

fuzzers: $(fuzzers)
fuzz: $(runs)

.PHONY: fuzzers fuzz $(runs)

CLEANFILES = $(fuzzers) $(addsuffix .log,$(fuzzers))
