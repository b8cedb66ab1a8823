#include "vm/cli/editor.h"

#include "vm/cli/session.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <histedit.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { HISTORY_LENGTH = 1000 };

/* clang-format off */
#define LIBEDIT_FUNCTIONS(X)                                                                                           \
    X(el_init) X(el_end) X(el_set) X(el_wset) X(el_gets) X(el_line) X(el_insertstr) X(el_source)                       \
    X(history_init) X(history_end) X(history)
/* clang-format on */

/* The keys that readline has by default, and libedit lacks. */
static const char *const keys[][2] = {
    {"^I", "complete"},           {"^R", "em-inc-search-prev"}, {"^W", "ed-delete-prev-word"},
    {"^U", "vi-kill-line-prev"},  {"\\e[1;5C", "em-next-word"}, {"\\e[1;5D", "ed-prev-word"},
    {"\\e[1~", "ed-move-to-beg"}, {"\\e[4~", "ed-move-to-end"},
};

struct Editor {
    tc_vm *vm;
    const char *prompt;
    char *line, *history_path;
    size_t capacity;
    EditLine *terminal; /* NULL when lines are read plainly. */
    History *past;
#define X(name) __typeof__(name) *name;
    LIBEDIT_FUNCTIONS(X)
#undef X
};

/* libedit's callbacks take no context of ours, and a process has one terminal. */
static Editor *current;

bool editor_has_more(void) {
    int waiting = 0;
    return ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0;
}

static const char *current_prompt(EditLine *terminal) {
    (void)terminal;
    return current->prompt;
}

/* The library finds what may follow the text before the cursor: what to insert, and else the choices to show. */
static unsigned char complete(EditLine *terminal, int key) {
    (void)key;
    tc_vm *vm = current->vm;
    const LineInfo *line = current->el_line(terminal);
    if (line->cursor == line->buffer || isspace((unsigned char)line->cursor[-1])) {
        current->el_insertstr(terminal, editor_has_more() ? "\t" : "    ");
        return CC_REFRESH;
    }
    char *before = strndup(line->buffer, line->cursor - line->buffer);
    tc_value answer = TC_NONE, parts[2] = {TC_NONE, TC_NONE};
    const char *texts[2] = {"", ""};
    if (before && session_call(vm, "_command.completion", "complete", (const char *[]){before, NULL}, &answer) == TC_OK)
        for (int i = 0; i < 2 && tc_get_index(vm, answer, i, &parts[i]) == TC_OK; i++)
            tc_to_string(vm, parts[i], &texts[i], NULL);
    if (!*texts[0] && editor_has_more())
        texts[0] = "\t"; /* It was pasted. */
    unsigned char outcome = *texts[0] ? CC_REFRESH : *texts[1] ? CC_REDISPLAY : CC_ERROR;
    if (outcome == CC_REFRESH)
        current->el_insertstr(terminal, texts[0]);
    else if (outcome == CC_REDISPLAY)
        printf("\n%s\n", texts[1]);
    tc_release(vm, parts[0]);
    tc_release(vm, parts[1]);
    tc_release(vm, answer);
    free(before);
    return outcome;
}

static bool load_libedit(Editor *editor) {
    void *library = dlopen("libedit.so.2", RTLD_NOW) ?: dlopen("libedit.so.0", RTLD_NOW);
#define X(name) &&(editor->name = dlsym(library, #name))
    return library LIBEDIT_FUNCTIONS(X);
#undef X
}

static void open_history(Editor *editor) {
    HistEvent event;
    const char *home = getenv("HOME");
    editor->history(editor->past, &event, H_SETSIZE, HISTORY_LENGTH);
    editor->history(editor->past, &event, H_SETUNIQUE, 1);
    if (home && asprintf(&editor->history_path, "%s/.tensorc_history", home) > 0)
        editor->history(editor->past, &event, H_LOAD, editor->history_path);
    else
        editor->history_path = NULL;
    editor->el_set(editor->terminal, EL_HIST, editor->history, editor->past);
}

Editor *editor_open(tc_vm *vm) {
    Editor *editor = current = calloc(1, sizeof *editor);
    if (!editor)
        return NULL;
    editor->vm = vm;
    setvbuf(stdin, NULL, _IONBF, 0); /* So that the system knows what is yet to be read. */
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) || !load_libedit(editor))
        return editor;
    setlocale(LC_CTYPE, "C.UTF-8");
    editor->past = editor->history_init();
    editor->terminal = editor->past ? editor->el_init("tensorc", stdin, stdout, stderr) : NULL;
    if (editor->terminal) {
        editor->el_set(editor->terminal, EL_EDITOR, "emacs");
        editor->el_set(editor->terminal, EL_PROMPT, current_prompt);
        editor->el_wset(editor->terminal, EL_ADDFN, L"complete", L"Complete a name", complete); /* el_set leaks. */
        editor->el_set(editor->terminal, EL_SIGNAL, 1); /* To follow a resize, and to come back from Ctrl-Z. */
        for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
            editor->el_set(editor->terminal, EL_BIND, keys[i][0], keys[i][1], NULL);
        editor->el_source(editor->terminal, NULL);
        open_history(editor);
    }
    return editor;
}

void editor_close(Editor *editor) {
    if (editor->history_path)
        editor->history(editor->past, &(HistEvent){0}, H_SAVE, editor->history_path);
    if (editor->terminal)
        editor->el_end(editor->terminal);
    if (editor->past)
        editor->history_end(editor->past);
    free(editor->history_path);
    free(editor->line);
    free(editor);
}

static const char *read_edited(Editor *editor) {
    int length;
    editor->el_set(editor->terminal, EL_PREP_TERM, 1); /* Before the prompt, so that no key meets a cooked terminal. */
    const char *line = editor->el_gets(editor->terminal, &length);
    if (length == 0)
        errno = 0;
    if (!line || length <= 0)
        return NULL;
    free(editor->line);
    editor->line = strndup(line, strcspn(line, "\n"));
    if (editor->line && editor->line[strspn(editor->line, " \t")])
        editor->history(editor->past, &(HistEvent){0}, H_ENTER, editor->line);
    return editor->line;
}

Reading editor_read(Editor *editor, const char *prompt, const char **line) {
    fflush(stdout);
    errno = 0;
    editor->prompt = prompt;
    if (editor->terminal) {
        *line = read_edited(editor);
    } else {
        if (isatty(STDIN_FILENO))
            fputs(prompt, stderr);
        clearerr(stdin);
        *line = getline(&editor->line, &editor->capacity, stdin) < 0 ? NULL : editor->line;
    }
    return *line ? READING_LINE : errno == EINTR ? READING_INTERRUPTED : READING_ENDED;
}
