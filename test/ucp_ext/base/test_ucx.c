/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Which UCX the library takes. This program links none. */

#include <test_common.h>
#include <ucp_ext/ucp_ext_list.h>

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#define LIBUCP  "libucp.so.0"
#define PARTIAL ".libs/libucp-partial.so"
#define RENAMED ".libs/libucp-renamed.so"

#define CALL(_library, _name, ...) \
    ((__typeof__(_name) *)dlsym(_library, #_name))(__VA_ARGS__)

static bool hides_libucp;

void *dlopen(const char *file, int flags)
{
    const bool is_hidden = hides_libucp && (file != NULL) &&
                           (strcmp(file, LIBUCP) == 0);

    return CALL(RTLD_NEXT, dlopen, is_hidden ? "libucp-absent.so" : file,
                flags);
}

static void *load(const char *file, int flags)
{
    void *library = dlopen(file, RTLD_LAZY | flags);

    ck_assert_msg(library != NULL, "%s", dlerror());
    return library;
}

static void expect_refusal(ucs_status_t status, const char *text)
{
    ck_assert_int_eq(status, UCS_ERR_NO_ELEM);
    ck_assert_msg(strstr(ucp_ext_last_error(), text) != NULL,
                  "no \"%s\" in \"%s\"", text, ucp_ext_last_error());
}

START_TEST(a_waiter_loads_ucx_or_says_that_there_is_none)
{
    ucp_ext_list_worker_h worker;
    ucp_ext_waiter_h waiter;

    ck_assert_ptr_null(dlopen(LIBUCP, RTLD_LAZY | RTLD_NOLOAD));
    hides_libucp = true;
    expect_refusal(ucp_ext_waiter_create(NULL, &waiter), "has loaded none");
    expect_refusal(ucp_ext_list_worker_create(NULL, &worker),
                   "cannot open shared object file");

    hides_libucp = false;
    ck_assert_int_eq(ucp_ext_waiter_create(NULL, &waiter), UCS_OK);
    ucp_ext_waiter_destroy(waiter);
}
END_TEST

START_TEST(an_unsupported_ucx_is_named)
{
    unsigned *minor = dlsym(load(PARTIAL, RTLD_LOCAL), "other_minor");
    ucp_ext_list_worker_h worker;

    expect_refusal(ucp_ext_list_worker_create(NULL, &worker),
                   "libucp-partial.so lacks ucp_");
    *minor = 18;
    expect_refusal(ucp_ext_list_worker_create(NULL, &worker),
                   "libucp-partial.so is 1.18.0");
    ck_assert_ptr_null(dlopen(LIBUCP, RTLD_LAZY | RTLD_NOLOAD));
}
END_TEST

START_TEST(no_other_ucx_stands_in_for_the_programs)
{
    ucp_ext_worker_h ext;

    load(RENAMED, RTLD_LOCAL);
    *(unsigned *)dlsym(load(PARTIAL, RTLD_GLOBAL), "other_minor") = 99;
    expect_refusal(ucp_ext_worker_create((ucp_worker_h)&ext, NULL, &ext),
                   "is 1.99.0");
}
END_TEST

START_TEST(lists_take_a_renamed_ucx_and_the_program_keeps_its_own)
{
    const atomic_uint *num_calls = dlsym(load(RENAMED, RTLD_LOCAL),
                                         "other_num_progress_calls");
    const ucp_params_t params    = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                    .features   = UCP_FEATURE_TAG};
    ucp_ext_list_worker_h list_worker;
    ucp_context_h context;
    ucp_ext_worker_h ext;
    ucp_worker_h worker;
    unsigned before;
    void *libucp;

    test_use_device(0);
    ck_assert_int_eq(ucp_ext_list_worker_create(NULL, &list_worker), UCS_OK);
    while (*num_calls == 0) {
        test_sleep_ms(1);
    }
    ucp_ext_list_worker_destroy(list_worker);
    before = *num_calls;

    libucp = load(LIBUCP, _i ? RTLD_GLOBAL : RTLD_LOCAL);
    ck_assert_int_eq(CALL(libucp, ucp_init_version, UCP_API_MAJOR,
                          UCP_API_MINOR, &params, NULL, &context),
                     UCS_OK);
    ck_assert_int_eq(CALL(libucp, ucp_worker_create, context,
                          &(ucp_worker_params_t){0}, &worker),
                     UCS_OK);
    ck_assert_int_eq(ucp_ext_worker_create(worker, NULL, &ext), UCS_OK);
    ucp_ext_worker_progress(ext);
    ck_assert_uint_eq(*num_calls, before);

    ucp_ext_worker_destroy(ext);
    CALL(libucp, ucp_worker_destroy, worker);
    CALL(libucp, ucp_cleanup, context);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("ucx");
    TCase *tcase = test_add_case(suite, "ucx", NULL, NULL);

    tcase_add_test(tcase, a_waiter_loads_ucx_or_says_that_there_is_none);
    tcase_add_test(tcase, an_unsupported_ucx_is_named);
    tcase_add_test(tcase, no_other_ucx_stands_in_for_the_programs);
    tcase_add_loop_test(tcase,
                        lists_take_a_renamed_ucx_and_the_program_keeps_its_own,
                        0, 2);
    return test_run_suite(suite);
}
