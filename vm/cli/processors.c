#include "vm/cli/processors.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Fills in the one or two numbers at the start of a file. Those that are missing, or "max", are 0. */
static void read_numbers(const char *folder, const char *name, long long numbers[2]) {
    char path[2 * PATH_MAX], line[64] = "", *rest;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        fclose(file);
    }
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

/* A group may run for `time` in each `period`. Version 2 of control groups has both in one file. */
static int quota_in(const char *folder, bool is_version_2) {
    long long first[2], second[2];
    read_numbers(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", first);
    if (!is_version_2)
        read_numbers(folder, "cpu.cfs_period_us", second);
    long long time = first[0], period = is_version_2 ? first[1] : second[0];
    bool is_limited = time > 0 && period > 0 && time / period < INT_MAX;
    return is_limited ? (int)((time - 1) / period + 1) : INT_MAX;
}

static bool lists_cpu(char *controllers) {
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

/* A line is "number:controllers:path". A quota may be on any group above, and in a container only the top is seen. */
static int quota_of_line(char *line, const char *mount) {
    strsep(&line, ":");
    char *controllers = strsep(&line, ":"), *path = strsep(&line, "\n");
    bool is_version_2 = path && !*controllers;
    if (!path || (!is_version_2 && !lists_cpu(controllers)))
        return INT_MAX;
    int least = INT_MAX;
    for (;;) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s%s%s", mount, is_version_2 ? "" : "/cpu", path);
        int quota = quota_in(folder, is_version_2);
        least = quota < least ? quota : least;
        char *slash = strrchr(path, '/');
        if (!slash)
            return least;
        *slash = '\0';
    }
}

int processor_quota(const char *membership, const char *mount) {
    int least = INT_MAX;
    FILE *file = fopen(membership, "re");
    if (!file)
        return least;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        int quota = quota_of_line(line, mount);
        least = quota < least ? quota : least;
    }
    fclose(file);
    return least;
}

int processor_count(void) {
    cpu_set_t allowed;
    int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    int quota = processor_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    return quota < count ? quota : count;
}
