/* A file is the value, then the key, then a hash of both. */
#include "cuda/runtime/disk_cache.h"

#include "cuda/runtime/hash.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LARGEST_FILE = 64 << 20 };

static bool path_for(const char *key, char path[PATH_MAX]) {
    static const char *const places[][2] = {
        {"TENSORC_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/tensorc"}, {"HOME", "/.cache/tensorc"}};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *folder = getenv(places[i][0]);
        if (folder && *folder)
            return snprintf(path, PATH_MAX, "%s%s/%016" PRIx64 ".kernel", folder, places[i][1],
                            hash_more(0, key, strlen(key))) < PATH_MAX;
    }
    return false;
}

static uint64_t checksum(const char *key, const char *value, size_t size) {
    return hash_more(hash_more(0, key, strlen(key)), value, size);
}

static bool read_entry(FILE *file, const char *key, Buffer *value) {
    uint64_t stored;
    size_t key_size = strlen(key), tail = key_size + sizeof stored;
    struct stat status;
    if (fstat(fileno(file), &status) != 0 || (size_t)status.st_size <= tail || status.st_size > LARGEST_FILE)
        return false;
    char *bytes = buffer_extend(value, status.st_size);
    if (!bytes || fread(bytes, status.st_size, 1, file) != 1)
        return false;
    value->length -= tail;
    memcpy(&stored, bytes + value->length + key_size, sizeof stored);
    return memcmp(bytes + value->length, key, key_size) == 0 && stored == checksum(key, bytes, value->length);
}

bool disk_cache_find(const char *key, Buffer *value) {
    char path[PATH_MAX];
    FILE *file = path_for(key, path) ? fopen(path, "rbe") : NULL;
    if (!file)
        return false;
    bool found = read_entry(file, key, value);
    fclose(file);
    if (!found)
        value->length = 0;
    return found;
}

static void make_folders_above(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

void disk_cache_store(const char *key, const Buffer *value) {
    char path[PATH_MAX], draft[PATH_MAX + 8];
    if (!path_for(key, path))
        return;
    make_folders_above(path);
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int descriptor = mkstemp(draft);
    if (descriptor < 0)
        return;
    uint64_t sum = checksum(key, value->bytes, value->length);
    bool written = write(descriptor, value->bytes, value->length) == (ssize_t)value->length &&
                   write(descriptor, key, strlen(key)) == (ssize_t)strlen(key) &&
                   write(descriptor, &sum, sizeof sum) == sizeof sum;
    if (close(descriptor) != 0 || !written || rename(draft, path) != 0)
        unlink(draft);
}
