/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "test_ucx.h"

#include <ucs/debug/log_def.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static char log_text[8192];

void test_ucs_expect(ucs_status_t status, ucs_status_t expected,
                     const char *call, const char *file, int line)
{
    if (status != expected) {
        ck_abort_msg("%s:%d: %s gave \"%s\", not \"%s\"", file, line, call,
                     ucs_status_string(status), ucs_status_string(expected));
    }
}

/* UCX never unloads a module */
static void *find_in_module(const char *name)
{
    void *module = dlopen("libuct_cudarc.so.0", RTLD_LAZY | RTLD_NOLOAD);
    void *symbol;

    if (module == NULL) {
        ck_abort_msg("UCX has not loaded cuda_rc");
    }

    symbol = dlsym(module, name);
    dlclose(module);
    return symbol;
}

uint64_t test_rc_counter(const char *name)
{
    ucs_status_t (*read_counter)(const char *, uint64_t *) = find_in_module(
            "uct_cuda_ipc_rc_counter_read");
    uint64_t value;

    UCS_CHECK(read_counter(name, &value));
    return value;
}

void test_rc_pause_closes(bool is_paused)
{
    void (*func)(void) = find_in_module(
            is_paused ? "uct_cuda_ipc_rc_closes_pause" :
                        "uct_cuda_ipc_rc_closes_resume");

    func();
}

static ucs_log_func_rc_t
keep_message(const char *file, unsigned line, const char *function,
             ucs_log_level_t level, const ucs_log_component_config_t *component,
             const char *format, va_list args)
{
    char message[512];
    size_t used;

    if ((level != UCS_LOG_LEVEL_ERROR) && (level != UCS_LOG_LEVEL_WARN)) {
        return UCS_LOG_FUNC_RC_CONTINUE;
    }

    vsnprintf(message, sizeof(message), format, args);
    pthread_mutex_lock(&log_lock);
    used = strlen(log_text);
    snprintf(log_text + used, sizeof(log_text) - used, "%s\n", message);
    pthread_mutex_unlock(&log_lock);
    return UCS_LOG_FUNC_RC_STOP;
}

void test_log_capture(void)
{
    ucs_log_push_handler(keep_message);
}

void test_log_expect(const char *text)
{
    pthread_mutex_lock(&log_lock);
    ck_assert_msg(strstr(log_text, text) != NULL,
                  "no \"%s\" in the log: %.2000s", text, log_text);
    log_text[0] = '\0';
    pthread_mutex_unlock(&log_lock);
}

void test_log_await(const char *text)
{
    for (bool is_logged = false; !is_logged; test_sleep_ms(10)) {
        pthread_mutex_lock(&log_lock);
        is_logged = strstr(log_text, text) != NULL;
        pthread_mutex_unlock(&log_lock);
    }
    test_log_expect(text);
}

void test_log_expect_none(void)
{
    pthread_mutex_lock(&log_lock);
    ck_assert_msg(log_text[0] == '\0', "UCX logged: %.2000s", log_text);
    pthread_mutex_unlock(&log_lock);
}

void test_log_forget(void)
{
    test_log_expect("");
}

CUdeviceptr test_alloc_pattern(size_t length, uint32_t seed)
{
    CUdeviceptr buffer;

    CU_CHECK(cuMemAlloc(&buffer, length));
    test_write_pattern(buffer, length, seed);
    return buffer;
}
