/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "test_common.h"
#include <tools/perf/check/steps.h>
#include <tools/perf/control/report.h>
#include <tools/perf/lib/parse.h>
#include <tools/perf/lib/util.h>
#include <tools/perf/lib/wire.h>
#include <tools/perf/rank/buffer.h>
#include <tools/perf/rank/evidence.h>
#include <tools/perf/rank/samples.h>
#include <tools/perf/rank/scope.h>
#include <tools/perf/registry.h>
#include <tools/perf/settings.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)

static const struct {
    const char *text;
    uint64_t sizes[6]; /* Ends with 0 */
} good_sizes[] = {{"4096", {4096}},
                  {"4k,4K,4KiB,4kb,4096B", {4096, 4096, 4096, 4096, 4096}},
                  {"010", {10}},
                  {"3m,2Gi,1t", {3 * MIB, 2 * KIB *MIB, MIB *MIB}},
                  {"1:8", {1, 2, 4, 8}},
                  {"1k:1m:32", {KIB, 32 * KIB, MIB}},
                  {"3:20", {3, 6, 12, 20}},
                  {"7,4:4,1", {7, 4, 1}}};

static const char *const bad_sizes[][2] = {
        {"", "number"},
        {"k", "number"},
        {" 4", "number"},
        {"1.5k", "whole"},
        {"-1", "negative"},
        {"0", "at least"},
        {"4x", "unit"},
        {"4kbx", "unit"},
        {"4ib", "unit"},
        {"0x10", "at least"},
        {"4,", "number"},
        {"4;8", "comma"},
        {"2t", "at most"},
        {"17179869184g", "at most"},
        {"18446744073709551617", "at most"},
        {"1024:16", "smaller size first"},
        {"1:", "number"},
        {"1:8:1", "factor"},
        {"1:8:2k", "factor"},
        {"4 KiB", "unexpected ' KiB'"},
        {"1:1t,1:1t,1:1t,1:1t,1:1t,1:1t,1:1t", "too many"}};

START_TEST(sizes_are_read)
{
    perf_list_t list;
    unsigned i;

    ck_assert_pstr_eq(perf_parse(&perf_common_options[PERF_OPT_SIZE],
                                 good_sizes[_i].text, &list),
                      NULL);
    for (i = 0; good_sizes[_i].sizes[i] != 0; ++i) {
        ck_assert_uint_eq(list.values[i], good_sizes[_i].sizes[i]);
    }

    ck_assert_uint_eq(list.count, i);
}
END_TEST

START_TEST(bad_sizes_are_explained)
{
    perf_list_t list;
    const char *error = perf_parse(&perf_common_options[PERF_OPT_SIZE],
                                   bad_sizes[_i][0], &list);

    ck_assert_msg((error != NULL) && (strstr(error, bad_sizes[_i][1]) != NULL),
                  "'%s' gave: %s", bad_sizes[_i][0],
                  (error != NULL) ? error : "no error");
}
END_TEST

START_TEST(options_in_bytes_take_units)
{
    perf_list_t list;
    unsigned i;

    ck_assert_pstr_eq(perf_parse(perf_test_find("ucp_am_bw")->options[0],
                                 "0,4096,4k,4K,4KiB", &list),
                      NULL);
    ck_assert_uint_eq(list.count, 5);
    for (i = 0; i < list.count; ++i) {
        ck_assert_uint_eq(list.values[i], (i == 0) ? 0 : 4096);
    }
}
END_TEST

START_TEST(numbers_keep_their_bounds)
{
    char text[PERF_SIZE_TEXT_MAX];
    const perf_option_t option = {.min = 1, .max = 10};
    perf_list_t list;

    ck_assert_pstr_eq(perf_parse(&option, "10", &list), NULL);
    ck_assert_uint_eq(list.values[0], 10);
    ck_assert_pstr_eq(perf_parse(&option, "11", &list), "must be at most 10");
    ck_assert_pstr_eq(perf_parse(&option, "0", &list), "must be at least 1");
    ck_assert_ptr_nonnull(perf_parse(&option, "1e3", &list));

    ck_assert_str_eq(perf_format_size(1025, text), "1025 B");
    ck_assert_str_eq(perf_format_size(1536 * KIB, text), "1536 KiB");
    ck_assert_str_eq(perf_format_size(MIB * MIB, text), "1 TiB");
}
END_TEST

static const struct {
    const char *text;
    uint64_t msec;
    const char *error;
} durations[] = {{"250", 250, NULL},
                 {"500ms", 500, NULL},
                 {"2s", 2000, NULL},
                 {"1.1S", 1100, NULL},
                 {".5min", 30000, NULL},
                 {"3000us", 3, NULL},
                 {"", 0, "expected a time, as in 2s or 500ms"},
                 {"-1s", 0, "expected a time, as in 2s or 500ms"},
                 {"1e3", 0, "expected a time, as in 2s or 500ms"},
                 {"1.2.3s", 0, "expected a time, as in 2s or 500ms"},
                 {"2k", 0, "unknown unit; use us, ms, s, min or h"},
                 {"1s,2s", 0, "expected one value"},
                 {"1500us", 0, "must be a multiple of 1ms"},
                 {"0s", 0, "must be at least 1ms"},
                 {"1h", 0, "must be at most 60000ms"}};

START_TEST(durations_are_read)
{
    const perf_option_t option = {
            .type = PERF_VALUE_MSEC, .is_single = 1, .min = 1, .max = 60000};
    perf_list_t list;

    ck_assert_pstr_eq(perf_parse(&option, durations[_i].text, &list),
                      durations[_i].error);
    if (durations[_i].error == NULL) {
        ck_assert_uint_eq(list.values[0], durations[_i].msec);
    }
}
END_TEST

#define EXPECT_INVALID(_member, _value, _name) \
    do { \
        perf_case_t params = valid; \
        params._member     = (_value); \
        ck_assert_pstr_eq(perf_case_check(&params), _name); \
    } while (0)

START_TEST(cases_from_the_socket_are_checked)
{
    const perf_case_t valid = {.test        = perf_test_find("ucp_am_bw"),
                               .size        = 1,
                               .iterations  = PERF_AUTO,
                               .window      = 1,
                               .chunk       = 1,
                               .duration_ms = 1};

    ck_assert_pstr_eq(perf_case_check(&valid), NULL);
    EXPECT_INVALID(test, perf_test_find("ucp_am"), "test");
    EXPECT_INVALID(size, 0, "size");
    EXPECT_INVALID(size, PERF_MAX_SIZE + 1, "size");
    EXPECT_INVALID(iterations, 0, "iterations");
    EXPECT_INVALID(warmup, PERF_MAX_ITERATIONS + 1, "warmup");
    EXPECT_INVALID(window, 0, "window");
    EXPECT_INVALID(duration_ms, 0, "duration");
    EXPECT_INVALID(chunk, 0, "chunk");
    EXPECT_INVALID(flags, PERF_FLAGS_ALL + 1, "flags");
    EXPECT_INVALID(flags, PERF_FLAG_SLEEP, "flags");
    EXPECT_INVALID(options[0], 4097, "am-header");
}
END_TEST

START_TEST(malformed_messages_are_refused)
{
    perf_field_t field   = {.name = "x"};
    perf_record_t record = {0};
    uint32_t header[3];
    perf_msg_t msg;
    int fds[2];

    /* Send a real header back with a huge length, then with too little data */
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    ck_assert_pstr_eq(perf_wire_send(fds[0], PERF_MSG_STOP, NULL, 0), NULL);
    ck_assert_int_eq(read(fds[1], header, sizeof(header)), sizeof(header));

    header[2] = UINT32_MAX;
    ck_assert_int_eq(write(fds[1], header, sizeof(header)), sizeof(header));
    ck_assert_pstr_eq(perf_wire_recv(fds[0], &msg),
                      "it sent a malformed message");

    header[2] = 1;
    ck_assert_int_eq(write(fds[1], header, sizeof(header)), sizeof(header));
    close(fds[1]);
    ck_assert_pstr_eq(perf_wire_recv(fds[0], &msg),
                      "the connection was closed");
    close(fds[0]);

    ck_assert(!perf_record_unpack(&record, &field, sizeof(field) - 1));
    memset(field.text, 'x', sizeof(field.text));
    ck_assert(!perf_record_unpack(&record, &field, sizeof(field)));
    ck_assert_uint_eq(record.count, 0);
}
END_TEST

START_TEST(percentiles_are_right)
{
    /* The second count is more than is kept, and arrives in rising order */
    unsigned count          = (_i == 0) ? 100 : 1000000;
    double tolerance        = (_i == 0) ? 1e-9 : (count / 100.0);
    perf_record_t record    = {0};
    perf_samples_t *samples = perf_samples_create(1);
    unsigned i;

    for (i = 1; i <= count; ++i) {
        perf_samples_add(samples, i * 1e3);
    }

    perf_samples_report(samples, "t", &record);
    ck_assert_double_eq(perf_record_number(&record, "t_min_us"), 1);
    ck_assert_double_eq(perf_record_number(&record, "t_max_us"), count);
    ck_assert_double_eq_tol(perf_record_number(&record, "t_p50_us"),
                            count * 0.5, tolerance);
    ck_assert_double_eq_tol(perf_record_number(&record, "t_p99_us"),
                            count * 0.99, tolerance);
    perf_record_cleanup(&record);
    perf_scope_end();
}
END_TEST

START_TEST(exports_quote_and_align)
{
    perf_record_t records[2] = {{0}};
    size_t length;
    FILE *stream;
    char *text;

    perf_record_add_text(&records[0], "a", "x,\"y\"");
    perf_record_add_to_group(&records[0], "g", "m", 1);
    perf_record_add_to_group(&records[0], "g", "n", 1e15);
    perf_record_add_number(&records[0], "b", NAN);
    perf_record_add_bool(&records[1], "c", 4);
    perf_record_add_number(&records[1], "b", 0.25);

    stream = open_memstream(&text, &length);
    perf_export_csv(stream, records, 2);
    ck_assert_int_eq(fflush(stream), 0);
    ck_assert_str_eq(text, "a,b,c\n\"x,\"\"y\"\"\",,\n,0.25,true\n");

    perf_export_json(stream, records, 2);
    ck_assert_int_eq(fclose(stream), 0);
    ck_assert_ptr_nonnull(strstr(text, "\"a\": \"x,\\u0022y\\u0022\","));
    ck_assert_ptr_nonnull(strstr(text,
                                 "\"g\": {\n        \"m\": 1,\n"
                                 "        \"n\": 1000000000000000\n      },"));
    ck_assert_ptr_nonnull(strstr(text, "\"b\": null\n"));

    free(text);
    perf_record_cleanup(&records[0]);
    perf_record_cleanup(&records[1]);
}
END_TEST

#define SEND "tag_send from cuda/GPU0 length 100 "
#define PUT  "put from cuda/GPU0 length 100 "

static const struct {
    const char *protocol;
    double rc_bytes; /* Of 100 */
    const char *transport;
    const char *path;
} verdicts[] = {
        {PUT "zero-copy cuda_rc/cuda", 100, "cuda_rc", "zero-copy"},
        {PUT "zero-copy cuda_rc/cuda", 99, "unknown", "unknown"},
        {PUT "software emulation sysv/memory", 0, "sysv", "host"},
        {SEND "rendezvous zero-copy read from remote cuda_ipc/cuda", 0,
         "cuda_ipc", "zero-copy"},
        {SEND "rendezvous zero-copy read from remote 50% on rc_mlx5/mlx5_0:1 "
              "and 50% on rc_mlx5/mlx5_1:1",
         0, "rc_mlx5", "zero-copy"},
        {SEND "rendezvous cuda_copy, fenced write to remote, frag host "
              "60% on tcp/lo and 40% on cma/memory",
         0, "tcp+cma", "host"},
        {SEND "eager zero-copy copy-out rc_mlx5/mlx5_0:1", 0, "rc_mlx5",
         "host"},
        {SEND "rendezvous cuda_copy, copy to attached, frag host", 0,
         "cuda_copy", "host"},
        {SEND "rendezvous cuda_rc, copy to attached, frag host", 0, "cuda_rc",
         "host"},
        {SEND
         "zero-copy flushed write to remote cuda_rc/cuda instead of a read",
         100, "cuda_rc", "staged"},
        {"<no debug info>", 0, "unknown", "unknown"}};

START_TEST(transport_follows_the_evidence)
{
    perf_record_t record = {0};

    perf_evidence_report_transport(verdicts[_i].protocol, verdicts[_i].rc_bytes,
                                   100, &record);
    ck_assert_str_eq(perf_record_text(&record, "transport"),
                     verdicts[_i].transport);
    ck_assert_str_eq(perf_record_text(&record, "path"), verdicts[_i].path);
    perf_record_cleanup(&record);
}
END_TEST

START_TEST(slow_is_over_15_percent_more_time)
{
    ck_assert(!perf_check_is_slow(50, 100));
    ck_assert(!perf_check_is_slow(115, 100));
    ck_assert(perf_check_is_slow(115.1, 100));
}
END_TEST

static void copy_on_gpu(CUdeviceptr to, CUdeviceptr from, size_t length)
{
    CU_CHECK(cuMemcpyDtoD(to, from, length));
    CU_CHECK(cuCtxSynchronize());
}

static void flip_bit(CUdeviceptr address)
{
    uint8_t byte;

    CU_CHECK(cuMemcpyDtoH(&byte, address, 1));
    byte ^= 1;
    CU_CHECK(cuMemcpyHtoD(address, &byte, 1));
    CU_CHECK(cuCtxSynchronize());
}

/* The last is large enough to be checked in several pieces */
static const ptrdiff_t verified_sizes[] = {1, 256, 4099, (3 * MIB) + 5};

START_TEST(verifier_finds_the_wrong_byte)
{
    const ptrdiff_t size = verified_sizes[_i];
    const struct {
        size_t slot;
        ptrdiff_t offset;
    } places[] = {
            {0, -PERF_BUFFER_GUARD}, {0, 0},    {0, size}, {1, size / 2},
            {1, size - 1},           {1, size}, {2, 0},    {2, size + 255}};
    const perf_case_t params = {.test = perf_test_find("tag_bw")};
    test_allocator_t *allocator;
    perf_buffer_t *source, *target;
    perf_mismatch_t bad;
    size_t i, offset;

    test_use_device(0);
    allocator = perf_allocator_create(&params);
    source    = perf_buffer_create(allocator, size, 3, 0);
    target    = perf_buffer_create(allocator, size, 3, 0);
    perf_buffer_fill(source, 7);
    perf_buffer_poison(target, 7);

    for (i = 0; i < 2; ++i) {
        ck_assert(!perf_buffer_check(target, 7, i + 1, &bad));
        ck_assert_uint_eq(bad.slot, i);
        ck_assert_int_eq(bad.offset, 0);

        offset = perf_buffer_offset(source, i);
        copy_on_gpu(target->base + offset, source->base + offset, size);
        ck_assert(perf_buffer_check(target, 7, i + 1, &bad));
    }

    for (i = 0; i < TEST_ARRAY_SIZE(places); ++i) {
        offset = perf_buffer_offset(target, places[i].slot) + places[i].offset;
        flip_bit(target->base + offset);
        ck_assert(!perf_buffer_check(target, 7, 2, &bad));
        ck_assert_uint_eq(bad.slot, places[i].slot);
        ck_assert_int_eq(bad.offset, places[i].offset);
        ck_assert_uint_eq(bad.found, bad.expected ^ 1);
        flip_bit(target->base + offset);
    }

    ck_assert(perf_buffer_check(target, 7, 2, &bad));
    perf_scope_end();
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("perftest");
    TCase *tests = test_add_case(suite, "units", NULL, NULL);

    tcase_add_loop_test(tests, sizes_are_read, 0, TEST_ARRAY_SIZE(good_sizes));
    tcase_add_loop_test(tests, bad_sizes_are_explained, 0,
                        TEST_ARRAY_SIZE(bad_sizes));
    tcase_add_test(tests, options_in_bytes_take_units);
    tcase_add_test(tests, numbers_keep_their_bounds);
    tcase_add_loop_test(tests, durations_are_read, 0,
                        TEST_ARRAY_SIZE(durations));
    tcase_add_test(tests, cases_from_the_socket_are_checked);
    tcase_add_test(tests, malformed_messages_are_refused);
    tcase_add_loop_test(tests, percentiles_are_right, 0, 2);
    tcase_add_test(tests, exports_quote_and_align);
    tcase_add_loop_test(tests, transport_follows_the_evidence, 0,
                        TEST_ARRAY_SIZE(verdicts));
    tcase_add_test(tests, slow_is_over_15_percent_more_time);
    tcase_add_loop_test(tests, verifier_finds_the_wrong_byte, 0,
                        TEST_ARRAY_SIZE(verified_sizes));
    return test_run_suite(suite);
}
