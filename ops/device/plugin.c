#include "ops/device/plugin.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The folder of the shared library or the program that holds this code, with its final slash. */
static bool own_folder(char folder[PATH_MAX]) {
    Dl_info info;
    struct link_map *map;
    if (!dladdr1((void *)own_folder, &info, (void **)&map, RTLD_DL_LINKMAP) ||
        !realpath(map->l_name[0] ? map->l_name : "/proc/self/exe", folder))
        return false;
    strrchr(folder, '/')[1] = '\0';
    return true;
}

static void *open_plugin(const char *file) {
    static const char places[][8] = {"", "../lib/"};
    void *loaded = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
    if (loaded)
        return loaded;
    char folder[PATH_MAX], path[2 * PATH_MAX];
    for (size_t place = 0; place < sizeof places / sizeof *places && own_folder(folder); place++) {
        snprintf(path, sizeof path, "%s%s%s", folder, places[place], file);
        if (access(path, F_OK) == 0)
            return dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    }
    return dlopen(file, RTLD_LAZY | RTLD_LOCAL);
}

void *plugin_symbol(const char *file, const char *symbol, Error *error) {
    void *plugin = open_plugin(file);
    void *address = plugin ? dlsym(plugin, symbol) : NULL;
    if (!address)
        error_set(error, ERROR_RUNTIME, "cannot load the plug-in %s: %s", file, dlerror());
    return address;
}
