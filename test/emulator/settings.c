/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "settings.h"
#include "emulator.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void emu_fatal(const char *format, ...)
{
    char message[256];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    fprintf(stderr, "CUDA emulator: %s\n", message);
    abort();
}

long emu_setting(const char *name, long default_value, long min, long max)
{
    const char *text = getenv(name);
    char *end;
    long value;

    if ((text == NULL) || (*text == '\0')) {
        return default_value;
    }

    value = strtol(text, &end, 10);
    if ((*end != '\0') || (value < min) || (value > max)) {
        emu_fatal("%s=%s: expected a number from %ld to %ld", name, text, min,
                  max);
    }
    return value;
}

int emu_num_gpus(void)
{
    return (int)emu_setting(EMU_ENV_DEVICES, 1, 1, EMU_MAX_GPUS);
}

int emu_supports_fabric(void)
{
    return (int)emu_setting(EMU_ENV_FABRIC, 0, 0, 1);
}
