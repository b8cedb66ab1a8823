/* Reads lines for the REPL: on a terminal through libedit, with history and completion, and otherwise plainly.
 * libedit is loaded on first use, so that scripts do not wait for it. */
#pragma once

#include "tensorc.h"

#include <stdbool.h>

typedef struct Editor Editor;

typedef enum Reading { READING_LINE, READING_INTERRUPTED, READING_ENDED } Reading;

/* NULL if memory is out. */
Editor *editor_open(tc_vm *vm);
void editor_close(Editor *editor);

/* The line lasts until the next is read, and may lack its newline. */
Reading editor_read(Editor *editor, const char *prompt, const char **line);

/* Whether more input has come already, as when text is pasted or piped. */
bool editor_has_more(void);
