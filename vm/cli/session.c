#include "vm/cli/session.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ARGUMENT_LIMIT = 4, EXIT_INTERRUPTED = 128 + SIGINT };

tc_status session_call(tc_vm *vm, const char *module, const char *function, const char *const *texts,
                       tc_value *result) {
    tc_value owner, callee = TC_NONE, arguments[ARGUMENT_LIMIT];
    int count = 0;
    tc_status status = tc_import(vm, module, &owner) ?: tc_get_attribute(vm, owner, function, &callee);
    for (; status == TC_OK && texts && texts[count] && count < ARGUMENT_LIMIT; count++)
        status = tc_new_bytes(vm, texts[count], -1, &arguments[count]);
    status = status ?: tc_call(vm, callee, arguments, count, result);
    while (count)
        tc_release(vm, arguments[--count]);
    tc_release(vm, callee);
    tc_release(vm, owner);
    return status;
}

static bool wants_colour(void) {
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0);
}

/* Underlines are red, and so is the exception's class, which starts the first unindented line after a frame. */
static void print_in_colour(const char *text) {
    for (bool after_frame = true; *text;) {
        size_t length = strcspn(text, "\n"), indent = strspn(text, " \t");
        size_t coloured = indent && strspn(text, " \t^~") == length ? length : 0;
        bool is_heading = strncmp(text, "Traceback (", strlen("Traceback (")) == 0;
        if (!indent && after_frame && !is_heading)
            coloured = strcspn(text, ":\n");
        if (coloured)
            fprintf(stderr, "\033[1;31m%.*s\033[0m", (int)coloured, text);
        fprintf(stderr, "%.*s\n", (int)(length - coloured), text + coloured);
        after_frame = indent;
        text += length + (text[length] == '\n');
    }
}

static int exit_code_of_request(tc_vm *vm) {
    const char *message = tc_error_message(vm);
    tc_value request, code = TC_NONE;
    tc_type type = TC_TYPE_OTHER;
    int64_t number = EXIT_FAILURE;
    if (tc_error_value(vm, &request) == TC_OK && tc_get_attribute(vm, request, "code", &code) == TC_OK &&
        tc_type_of(vm, code, &type) == TC_OK) {
        if (type == TC_TYPE_NONE)
            number = EXIT_SUCCESS;
        else if (type != TC_TYPE_INT && type != TC_TYPE_BOOL)
            fprintf(stderr, "%s\n", message);
        else if (tc_to_int(vm, code, &number) != TC_OK)
            number = EXIT_FAILURE;
    }
    tc_release(vm, code);
    tc_release(vm, request);
    return number & 0xff;
}

/* Whether the script has a `sys.excepthook` of its own, and that has dealt with the error. */
static bool ran_hook(tc_vm *vm) {
    tc_value error, module = TC_NONE, hook = TC_NONE, answer = TC_NONE;
    int ran = 0;
    (void)(tc_error_value(vm, &error) || tc_import(vm, "_command", &module) ||
           tc_get_attribute(vm, module, "run_exception_hook", &hook) || tc_call(vm, hook, &error, 1, &answer) ||
           tc_to_bool(vm, answer, &ran));
    const tc_value handles[] = {error, module, hook, answer};
    for (size_t i = 0; i < sizeof handles / sizeof *handles; i++)
        tc_release(vm, handles[i]);
    return ran;
}

int session_report(tc_vm *vm, tc_status status) {
    if (status == TC_OK)
        return EXIT_SUCCESS;
    fflush(stdout);
    if (status == TC_EXIT)
        return exit_code_of_request(vm);
    char *traceback = strdup(tc_error_traceback(vm)); /* A hook that fails replaces the VM's. */
    const char *text = !traceback ? tc_error_traceback(vm) : ran_hook(vm) ? "" : traceback;
    fflush(stdout);
    if (wants_colour())
        print_in_colour(text);
    else
        fputs(text, stderr);
    free(traceback);
    return status == TC_INTERRUPTED ? EXIT_INTERRUPTED : EXIT_FAILURE;
}

static tc_vm *volatile interruptible;

static void interrupt(int signal_number) {
    (void)signal_number;
    tc_interrupt(interruptible);
}

void session_catch_interrupts(tc_vm *vm) {
    struct sigaction before; /* Without SA_RESTART, so that a script that waits for input is stopped too. */
    sigaction(SIGINT, NULL, &before);
    if (before.sa_handler != SIG_IGN)
        sigaction(SIGINT, &(struct sigaction){.sa_handler = vm ? interrupt : SIG_DFL}, NULL);
    interruptible = vm;
}
