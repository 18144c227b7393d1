/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "module.h"
#include "device.h"
#include "names.h"
#include "util.h"

#include <ucp/api/ucp.h>

#include <uct/api/uct.h>

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* From UCX 1.22 on, UCX_MODULE_DIR may hold modules that UCX does not know */
#define PERF_MODULE_FIRST_SCANNING_MINOR 22

/* As seen from libucp_ext: in an installation, and in a build tree */
static const char *const perf_module_places[] = {"ucx",
                                                 "../../uct/cuda_ipc_rc/.libs"};

void *perf_module_find(void)
{
    return dlopen(PERF_RC_MODULE, RTLD_LAZY | RTLD_NOLOAD);
}

/* Without the ".." that a relocatable package's run path brings */
static void perf_module_resolve(char path[PATH_MAX])
{
    char resolved[PATH_MAX];

    if (realpath(path, resolved) != NULL) {
        snprintf(path, PATH_MAX, "%s", resolved);
    }
}

static void perf_module_dirname(const char *path, char directory[PATH_MAX])
{
    snprintf(directory, PATH_MAX, "%.*s.", (int)(basename(path) - path), path);
    perf_module_resolve(directory);
}

static void perf_module_directory_of(const char *symbol,
                                     char directory[PATH_MAX])
{
    Dl_info info;

    if (!dladdr(dlsym(RTLD_DEFAULT, symbol), &info)) {
        perf_fatal("cannot tell which library has %s", symbol);
    }

    perf_module_dirname(info.dli_fname, directory);
}

void perf_module_ucx_directory(char directory[PATH_MAX])
{
    perf_module_directory_of("uct_component_query", directory);
}

/* Returns 0 unless the file exists */
static int perf_module_join(const char *directory, const char *name,
                            char path[PATH_MAX])
{
    return (snprintf(path, PATH_MAX, "%s/%s", directory, name) < PATH_MAX) &&
           (access(path, F_OK) == 0);
}

int perf_module_path(char path[PATH_MAX])
{
    void *module = perf_module_find();
    char directory[PATH_MAX];
    struct link_map *map;

    if (module == NULL) {
        return 0;
    }

    if (dlinfo(module, RTLD_DI_LINKMAP, &map) != 0) {
        perf_fatal("dlinfo failed: %s", dlerror());
    }

    perf_module_dirname(map->l_name, directory);
    if (!perf_module_join(directory, basename(map->l_name), path)) {
        snprintf(path, PATH_MAX, "%s", map->l_name);
    }

    dlclose(module);
    return 1;
}

/* Find the module that came with this program */
static int perf_module_find_own(char directory[PATH_MAX], char path[PATH_MAX])
{
    char libraries[PATH_MAX];
    size_t i;

    perf_module_directory_of("ucp_ext_worker_create", libraries);
    for (i = 0; i < ucs_static_array_size(perf_module_places); ++i) {
        if (perf_module_join(libraries, perf_module_places[i], directory)) {
            perf_module_resolve(directory);
            if (perf_module_join(directory, PERF_RC_MODULE, path)) {
                return 1;
            }
        }
    }

    return 0;
}

/* Returns NULL if UCX has no such component */
static uct_component_h perf_module_component(const char *name)
{
    uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
    uct_component_h found     = NULL;
    uct_component_h *components;
    unsigned count, i;

    PERF_UCX(uct_query_components(&components, &count));
    for (i = 0; i < count; ++i) {
        PERF_UCX(uct_component_query(components[i], &attr));
        if (strcmp(attr.name, name) == 0) {
            found = components[i];
        }
    }

    uct_release_component_list(components);
    return found;
}

/* UCX keeps quiet about a module that fails to load, so ask the loader again */
static int perf_module_loads(const char *path, perf_problem_t *problem)
{
    if (dlopen(path, RTLD_LAZY) != NULL) {
        return 1;
    }

    PERF_MODULE_SAY(problem->reason, "%s cannot be loaded: %s", basename(path),
                    dlerror());
    PERF_MODULE_SAY(problem->remedy,
                    "add the directory of a missing library to "
                    "LD_LIBRARY_PATH, or else install %s again",
                    path);
    return 0;
}

static int perf_module_is_enabled(const char *name, perf_problem_t *problem)
{
    const char *enabled = getenv("UCX_MODULES");
    char list[PERF_NAMES_MAX];

    if ((enabled == NULL) || perf_names_allow(enabled, name)) {
        return 1;
    }

    PERF_MODULE_SAY(list, "%s", enabled);
    perf_names_add(list, name);
    PERF_MODULE_SAY(problem->reason, "UCX_MODULES=%s leaves out the module %s",
                    enabled, name);
    PERF_MODULE_SAY(problem->remedy, "export UCX_MODULES=%s", list);
    return 0;
}

static int perf_module_find_stock(const char *name, char path[PATH_MAX])
{
    char libraries[PATH_MAX], modules[PATH_MAX];

    perf_module_ucx_directory(libraries);
    return perf_module_join(libraries, "ucx", modules) &&
           perf_module_join(modules, name, path);
}

static void perf_module_explain_stock(const char *component,
                                      perf_problem_t *problem)
{
    char path[PATH_MAX];

    if (!perf_module_find_stock("libuct_cuda.so.0", path) ||
        (perf_module_is_enabled("cuda", problem) &&
         perf_module_loads(path, problem))) {
        PERF_MODULE_SAY(problem->reason,
                        "UCX %s has no CUDA support: it lacks the component %s",
                        ucp_get_version_string(), component);
        PERF_MODULE_SAY(problem->remedy,
                        "put a UCX that was configured --with-cuda first in "
                        "LD_LIBRARY_PATH");
    }
}

static void perf_module_explain_version(const char *path,
                                        perf_problem_t *problem)
{
    PERF_MODULE_SAY(problem->reason, "%s serves another version than UCX %s",
                    path, ucp_get_version_string());
    PERF_MODULE_SAY(
            problem->remedy,
            "put a UCX that it serves first in LD_LIBRARY_PATH, or update it");
}

/* For a module that would work, if only UCX looked at it */
static void perf_module_explain_unseen(const char *directory, const char *path,
                                       perf_problem_t *problem)
{
    const char *searched = getenv("UCX_MODULE_DIR");
    const char *preload  = getenv("LD_PRELOAD");
    unsigned major, minor, release;

    ucp_get_version(&major, &minor, &release);
    if ((major == 1) && (minor < PERF_MODULE_FIRST_SCANNING_MINOR)) {
        PERF_MODULE_SAY(problem->reason,
                        "UCX %u.%u did not load " PERF_RC_MODULE
                        ": below 1.22, UCX_MODULE_DIR adds no module",
                        major, minor);
        PERF_MODULE_SAY(problem->remedy, "export LD_PRELOAD=%s%s",
                        ((preload != NULL) && (preload[0] != '\0')) ?
                                "$LD_PRELOAD:" :
                                "",
                        path);
    } else if (perf_module_is_enabled("cudarc", problem)) {
        PERF_MODULE_SAY(problem->reason,
                        "UCX did not load " PERF_RC_MODULE
                        ": UCX_MODULE_DIR is %s",
                        (searched != NULL) ? searched : "not set");
        PERF_MODULE_SAY(problem->remedy, "export UCX_MODULE_DIR=%s", directory);
    }
}

static void perf_module_explain_ours(perf_problem_t *problem)
{
    const char *searched = getenv("UCX_MODULE_DIR");
    char directory[PATH_MAX], path[PATH_MAX];

    if (perf_module_path(path)) {
        perf_module_explain_version(path, problem);
        return;
    }

    if ((searched != NULL) &&
        perf_module_join(searched, PERF_RC_MODULE, path)) {
        PERF_MODULE_SAY(directory, "%s", searched);
    } else if (!perf_module_find_own(directory, path)) {
        PERF_MODULE_SAY(problem->reason,
                        "UCX did not load " PERF_RC_MODULE ", which is neither "
                        "in UCX_MODULE_DIR nor installed with this program");
        PERF_MODULE_SAY(problem->remedy, "run make install again");
        return;
    }

    /* Advise no setting that would only lead to the next failure */
    if (!perf_module_loads(path, problem)) {
        return;
    }

    if (perf_module_component(PERF_RC_COMPONENT) == NULL) {
        perf_module_explain_version(path, problem);
    } else {
        perf_module_explain_unseen(directory, path, problem);
    }
}

int perf_module_is_usable(const char *component, perf_problem_t *problem)
{
    uct_component_attr_t attr = {
            .field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
    uct_component_h found = perf_module_component(component);

    if (strcmp(component, PERF_RC_COMPONENT) == 0) {
        if (found != NULL) {
            return perf_device_is_offered(found, problem);
        }

        perf_module_explain_ours(problem);
        return 0;
    }

    if (found == NULL) {
        perf_module_explain_stock(component, problem);
        return 0;
    }

    PERF_UCX(uct_component_query(found, &attr));
    if (attr.md_resource_count == 0) {
        PERF_MODULE_SAY(problem->reason, "%s offers no device", component);
        PERF_MODULE_SAY(problem->remedy,
                        "export UCX_LOG_LEVEL=debug to see why");
    }

    return attr.md_resource_count > 0;
}

int perf_module_has_cuda_hooks(perf_problem_t *problem)
{
    char path[PATH_MAX];

    return !perf_module_find_stock("libucm_cuda.so.0", path) ||
           (perf_module_is_enabled("cuda", problem) &&
            perf_module_loads(path, problem));
}

void perf_module_require(const char *component)
{
    perf_problem_t problem;

    if (!perf_module_is_usable(component, &problem)) {
        perf_fatal("%s. To fix it: %s", problem.reason, problem.remedy);
    }
}
