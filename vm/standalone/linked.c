/* Stands in for the dynamic loader in libtensorc-standalone.a. There the libraries that tensorc would load on first use
 * are linked in, and nothing else can be loaded. The build lists them, and their functions that tensorc names. */
#include <netdb.h>
#include <stddef.h>
#include <string.h>

/* The linker's --wrap sends the calls here. */
void *__wrap_dlopen(const char *file, int flags);
void *__wrap_dlsym(void *library, const char *name);
char *__wrap_dlerror(void);
int __wrap_getaddrinfo(void);
void *__wrap_gethostbyname(void);

#define LINKED_LIBRARY(stem)
#define LINKED_FUNCTION(name) extern char linked_##name[] __asm__(#name);
#include "vm/linked.def"
#undef LINKED_LIBRARY
#undef LINKED_FUNCTION

/* A library's row has the start of its file's name, and no address. */
static const struct {
    const char *name;
    void *address;
} rows[] = {
#define LINKED_LIBRARY(stem) {stem ".so", NULL},
#define LINKED_FUNCTION(name) {#name, linked_##name},
#include "vm/linked.def"
};

void *__wrap_dlopen(const char *file, __attribute__((unused)) int flags) {
    for (size_t i = 0; file && i < sizeof rows / sizeof *rows; i++)
        if (!rows[i].address && strncmp(file, rows[i].name, strlen(rows[i].name)) == 0)
            return (void *)rows;
    return NULL;
}

void *__wrap_dlsym(__attribute__((unused)) void *library, const char *name) {
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        if (strcmp(name, rows[i].name) == 0)
            return rows[i].address;
    return NULL;
}

char *__wrap_dlerror(void) {
    return (char *)"this program is linked with libtensorc-standalone.a, which loads nothing";
}

/* libcrypto, which is here for its digests, names these two. The C library's own would load its name services. */
int __wrap_getaddrinfo(void) {
    return EAI_FAIL;
}

void *__wrap_gethostbyname(void) {
    return NULL;
}
