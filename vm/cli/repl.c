/* A statement runs as soon as it is whole. One with a block may always go on, so it waits for a blank line with no
 * input behind it, or for the next statement: that is how pasted code can hold blank lines. */
#include "vm/cli/repl.h"

#include "vm/cli/editor.h"
#include "vm/cli/session.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct Repl {
    tc_vm *vm;
    char *text; /* The lines that have not run yet. */
    size_t length;
    size_t margin; /* The indentation of their first, which all lose. */
    bool has_prompts, has_block, exits;
    int exit_code;
} Repl;

static bool starts_with_any(const char *line, const char *const *words) {
    for (; *words; words++) {
        size_t length = strlen(*words);
        if (strncmp(line, *words, length) == 0 && !isalnum((unsigned char)line[length]) && line[length] != '_')
            return true;
    }
    return false;
}

static bool opens_block(const char *line) {
    return *line == '@' ||
           starts_with_any(line, (const char *[]){"if", "while", "for", "try", "with", "def", "class", NULL});
}

static bool may_follow_block(const char *line) {
    return *line && !isspace((unsigned char)*line) && *line != '#' &&
           !starts_with_any(line, (const char *[]){"else", "elif", "except", "finally", NULL});
}

/* With `may_wait`, a statement that is not whole is kept for more lines. */
static void run_pending(Repl *repl, bool may_wait) {
    tc_value code;
    tc_status status = tc_compile(repl->vm, repl->text, repl->length, "<stdin>", TC_SOURCE_INTERACTIVE, &code);
    if (status == TC_INCOMPLETE && may_wait)
        return;
    repl->length = 0;
    status = status ?: tc_execute(repl->vm, code, NULL);
    int exit_code = session_report(repl->vm, status);
    tc_release(repl->vm, code);
    repl->exits = status == TC_EXIT;
    repl->exit_code = repl->exits ? exit_code : EXIT_SUCCESS;
}

static void append_line(Repl *repl, const char *line) {
    size_t length = strcspn(line, "\r\n");
    char *text = realloc(repl->text, repl->length + length + 1);
    if (!text) {
        perror("tensorc");
        repl->exits = true;
        repl->exit_code = EXIT_FAILURE;
        return;
    }
    *(char *)mempcpy(text + repl->length, line, length) = '\n';
    repl->text = text;
    repl->length += length + 1;
}

static bool has_prompt(const char *line, const char *prompt) {
    return strncmp(line, prompt, 3) == 0 && (!line[3] || isspace((unsigned char)line[3]));
}

/* Code may be pasted from the inside of a function, or from a transcript with its prompts. */
static const char *without_margin(const Repl *repl, const char *line) {
    size_t indent = strspn(line, " \t");
    line += indent < repl->margin ? indent : repl->margin;
    if (repl->has_prompts && (has_prompt(line, ">>>") || has_prompt(line, "...")))
        line += line[3] == ' ' ? 4 : 3;
    return line;
}

/* These words work without their brackets, unless they are the user's own variables. */
static const char *with_brackets(tc_vm *vm, const char *line) {
    static const char *const calls[] = {"exit()", "quit()", "help()"};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        if (strcspn(line, "\r\n") != 4 || strncmp(line, calls[i], 4) != 0)
            continue;
        char question[32];
        tc_value answer;
        int is_variable = 0;
        snprintf(question, sizeof question, "'%.4s' in globals()", line);
        (void)(tc_evaluate(vm, question, &answer) || tc_to_bool(vm, answer, &is_variable) || tc_release(vm, answer));
        return is_variable ? line : calls[i];
    }
    return line;
}

static const char *start_statement(Repl *repl, const char *line) {
    repl->margin = strspn(line, " \t");
    repl->has_prompts = has_prompt(line + repl->margin, ">>>");
    line = with_brackets(repl->vm, without_margin(repl, line));
    repl->has_block = opens_block(line);
    return line;
}

static void take_line(Repl *repl, const char *typed) {
    const char *line = without_margin(repl, typed);
    if (repl->length && repl->has_block && may_follow_block(line))
        run_pending(repl, true);
    if (!repl->length)
        line = start_statement(repl, typed);
    if (!repl->exits)
        append_line(repl, line);
    size_t length = strcspn(line, "\r\n");
    bool is_blank = strspn(line, " \t") == length;
    /* Compiling anew at each item of a long pasted literal would take quadratic time. */
    bool is_item = length && isspace((unsigned char)*line) && line[length - 1] == ',' && editor_has_more();
    if (!repl->exits && !is_item && (!repl->has_block || (is_blank && !editor_has_more())))
        run_pending(repl, true);
}

int repl_run(tc_vm *vm, bool greets) {
    Repl repl = {.vm = vm};
    Editor *editor = editor_open(vm);
    if (!editor) {
        perror("tensorc");
        return EXIT_FAILURE;
    }
    bool on_terminal = isatty(STDIN_FILENO);
    if (greets && on_terminal)
        printf("tensorc %s. Tab completes, help(x) describes, Ctrl-D leaves.\n", tc_version());
    while (!repl.exits) {
        const char *line;
        Reading reading = editor_read(editor, repl.length ? "... " : ">>> ", &line);
        if (reading == READING_LINE) {
            take_line(&repl, line);
        } else if (reading == READING_INTERRUPTED) {
            fputs("\nKeyboardInterrupt\n", stderr);
            repl.length = 0;
        } else {
            if (on_terminal)
                putchar('\n');
            if (!repl.length)
                break;
            run_pending(&repl, false);
        }
    }
    editor_close(editor);
    free(repl.text);
    return repl.exit_code;
}
