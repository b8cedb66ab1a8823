/* The `_installation` module: asks the user's Python where its modules are. Only it knows, since its name may be that
 * of a wrapper, and virtual environments, `.pth` files and distributions each move them. */
#include "vm/interpreter/import.h"
#include "vm/types/types.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* The first field is whatever it printed as it started. */
static const char question[] =
    "import os, sys; fields = ['', sys.executable, os.path.dirname(os.__file__), ' '.join(sys.builtin_module_names)]; "
    "sys.stdout.buffer.write(os.fsencode('\\0'.join(fields + sys.path)))";

static bool is_granted(const VM *vm, unsigned grant) {
    unsigned needed = grant | GRANT_FILES | GRANT_PACKAGES;
    return (vm->grants & needed) == needed;
}

static const char *program(const VM *vm) {
    return is_granted(vm, 0) ? getenv("TENSORC_PYTHON") ?: "python3" : "";
}

/* Gives an error number, or zero. */
static int start(const char *name, int output, pid_t *child) {
    posix_spawn_file_actions_t actions;
    int fault = posix_spawn_file_actions_init(&actions);
    if (fault)
        return fault;
    fault = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    fault = fault ?: posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    fault = fault ?: posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    fault = fault
                ?: posix_spawnp(child, name, &actions, NULL, (char *[]){(char *)name, "-c", (char *)question, NULL},
                                environ);
    posix_spawn_file_actions_destroy(&actions);
    return fault;
}

NATIVE(installation_ask) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return vm_raise_errno(vm, errno, VALUE_EMPTY);
    pid_t child = 0;
    int fault = *program(vm) ? start(program(vm), ends[1], &child) : EPERM;
    close(ends[1]);
    Buffer answer = vm_buffer(vm);
    char piece[4096];
    for (ssize_t length; !fault && !answer.failed && vm_poll(vm) && (length = read(ends[0], piece, sizeof piece));) {
        if (length < 0 && errno != EINTR)
            break;
        buffer_append(&answer, piece, length < 0 ? 0 : (size_t)length);
    }
    close(ends[0]);
    if (fault)
        return vm_raise_errno(vm, fault, VALUE_EMPTY);
    if (vm_failed(vm) || answer.failed)
        kill(child, SIGKILL);
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return bytes_from_buffer(vm, &answer);
}

NATIVE(installation_program) {
    return str_decode(vm, program(vm), strlen(program(vm)), NULL, "surrogateescape");
}

NATIVE(installation_may_load) {
    return value_bool(is_granted(vm, GRANT_CPYTHON));
}

NATIVE(installation_is_built_in) {
    for (size_t i = 0; i < vm->library->native_count; i++)
        if (str_equals_text(as_str(args[0]), vm->library->native[i]->name))
            return VALUE_TRUE;
    return value_bool(find_embedded(vm, as_str(args[0])->bytes));
}

const ModuleSpec installation_module = {
    .name = "_installation",
    .functions = (const NativeSpec[]){{"ask", installation_ask, ""},
                                      {"program", installation_program, ""},
                                      {"is_built_in", installation_is_built_in, "name: str"},
                                      {"may_load", installation_may_load, ""},
                                      {0}},
};
