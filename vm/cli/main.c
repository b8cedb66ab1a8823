/* The `tensorc` command: a host like any other, written on the public header alone. */
#include "vm/cli/bundle.h"
#include "vm/cli/options.h"
#include "vm/cli/processors.h"
#include "vm/cli/repl.h"
#include "vm/cli/session.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static tc_status configure(tc_vm *vm, const Options *options) {
    const struct {
        tc_option option;
        int64_t value;
    } settings[] = {
        {TC_OPTION_FILES, true},
        {TC_OPTION_ENVIRONMENT, true},
        {TC_OPTION_PACKAGES, options->action != ACTION_BUNDLED},
        {TC_OPTION_CPYTHON, !options->no_python},
        {TC_OPTION_CATCHABLE_INTERRUPTS, true},
        {TC_OPTION_THREADS, options->threads ?: processor_count()},
        {TC_OPTION_DEVICE, options->device},
        {TC_OPTION_GRAPH_MODE, options->graph_mode},
        {TC_OPTION_COUNT_FLUSHES, options->stats},
        {TC_OPTION_LIBRARY_FRAMES, options->full_traceback},
    };
    tc_status status = TC_OK;
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        status = status ?: tc_configure(vm, settings[i].option, settings[i].value);
    return status;
}

/* Modules are looked for beside the script, or else in the working folder, and then along TENSORC_PATH. */
static tc_status set_search_path(tc_vm *vm, const Options *options) {
    tc_status status = TC_OK;
    if (options->action != ACTION_TEST && options->action != ACTION_CHECK && options->action != ACTION_BUNDLE) {
        char *script = options->action == ACTION_SCRIPT ? realpath(options->subject, NULL) : NULL;
        status = tc_add_path(vm, script ? dirname(script) : "");
        free(script);
    }
    char *folders = strdup(getenv("TENSORC_PATH") ?: ""), *rest = folders;
    for (const char *folder; status == TC_OK && (folder = strsep(&rest, ":"));)
        status = *folder ? tc_add_path(vm, folder) : TC_OK;
    free(folders);
    return status;
}

static tc_status prepare(tc_vm *vm, const Options *options) {
    tc_status status = configure(vm, options)
                           ?: options->action == ACTION_BUNDLED ? bundle_start(vm)
                                                                : set_search_path(vm, options);
    status = status ?: tc_add_argument(vm, options->action == ACTION_CODE ? "-c" : options->subject);
    for (char **argument = options->arguments; *argument; argument++)
        status = status ?: tc_add_argument(vm, *argument);
    if (options->device == TC_DEVICE_GPU)
        status = status ?: tc_import(vm, "_tensor", NULL); /* Fails now if there is no GPU. */
    if (options->graph_path)
        status =
            status ?: session_call(vm, "_command.graphs", "start", (const char *[]){options->graph_path, NULL}, NULL);
    if (options->profile_path)
        status =
            status
                ?: session_call(vm, "_command.profile", "start", (const char *[]){options->profile_path, NULL}, NULL);
    if (options->post_mortem)
        status = status ?: session_call(vm, "_command", "debug_errors", NULL, NULL);
    if (options->detects_nan)
        status = status ?: tc_import(vm, "_nan_watch", NULL);
    if (options->stats)
        status = status ?: session_call(vm, "_command", "print_stats_at_exit", NULL, NULL);
    return status;
}

static tc_status run_standard_input(tc_vm *vm) {
    char *text = NULL;
    size_t capacity = 0;
    ssize_t length = getdelim(&text, &capacity, 0, stdin);
    tc_value code = TC_NONE;
    tc_status status = length < 0 && !feof(stdin)
                           ? tc_raise(vm, "OSError", strerror(errno))
                           : tc_compile(vm, text ?: "", length < 0 ? 0 : length, "<stdin>", TC_SOURCE_SCRIPT, &code);
    free(text);
    return status ?: tc_execute(vm, code, NULL);
}

static tc_status run(tc_vm *vm, const Options *options) {
    if (options->dump_bytecode)
        return session_call(vm, "_command", options->action == ACTION_CODE ? "list_code" : "list_file",
                            (const char *[]){options->subject, NULL}, NULL);
    switch (options->action) {
    case ACTION_SCRIPT: return tc_run_file(vm, options->subject);
    case ACTION_CODE: return tc_run(vm, options->subject);
    case ACTION_TEST: return session_call(vm, "_command", "test", NULL, NULL);
    case ACTION_CHECK: return session_call(vm, "_command.check", "main", NULL, NULL);
    case ACTION_BUNDLE: return bundle_make(vm);
    case ACTION_BUNDLED: return tc_run_bundle(vm);
    default: return options->interactive ? TC_OK : run_standard_input(vm);
    }
}

int main(int argc, char **argv) {
    Options options = is_bundle() ? (Options){ACTION_BUNDLED, .subject = argv[0] ?: "", .arguments = argv + (argc > 0)}
                                  : options_parse(argc, argv);
    options.interactive |= options.action == ACTION_STANDARD_INPUT && isatty(STDIN_FILENO);
    if (options.unbuffered)
        setvbuf(stdout, NULL, _IONBF, 0);
    tc_vm *vm;
    if (tc_open(&vm) != TC_OK) {
        fputs("tensorc: out of memory\n", stderr);
        return EXIT_FAILURE;
    }
    session_catch_interrupts(vm);
    tc_status prepared = prepare(vm, &options);
    int code = session_report(vm, prepared ?: run(vm, &options));
    if (options.interactive && prepared == TC_OK)
        code = repl_run(vm, options.action == ACTION_STANDARD_INPUT);
    session_catch_interrupts(NULL);
    if (tc_close(vm) != TC_OK && getenv("TENSORC_CHECK_LEAKS")) {
        fputs("tensorc: the VM leaked memory\n", stderr);
        code = EXIT_FAILURE;
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("tensorc: cannot write the output");
        code = EXIT_FAILURE;
    }
    return code;
}
