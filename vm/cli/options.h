/* The command line. */
#pragma once

#include "tensorc.h"

#include <stdbool.h>

enum { EXIT_USAGE = 2 };

typedef enum Action {
    ACTION_STANDARD_INPUT,
    ACTION_SCRIPT,
    ACTION_CODE,
    ACTION_TEST,
    ACTION_CHECK,
    ACTION_BUNDLE,
    ACTION_BUNDLED /* This program is a bundle. */
} Action;

typedef struct Options {
    Action action;
    const char *subject; /* The script's path, or the code. */
    char **arguments;    /* Those after it, up to a NULL. */

    tc_device device;
    int threads; /* Zero for one on each processor. */
    bool graph_mode, stats, interactive, unbuffered, dump_bytecode, full_traceback;
    bool no_python, post_mortem, detects_nan;
    const char *graph_path, *profile_path; /* An empty profile path asks for a table. */
} Options;

/* Exits after `--help` and `--version`, and for a wrong command line. */
Options options_parse(int argc, char **argv);
