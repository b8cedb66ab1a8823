/* Runs a bundle in a VM that has no grant. */
#include <stdio.h>
#include <tensorc.h>

int main(int argc, char **argv) {
    tc_vm *vm = NULL;
    int failed = argc != 2 || tc_open(&vm) || tc_open_bundle(vm, argv[1]) || tc_run_bundle(vm);
    if (failed && vm)
        fputs(tc_error_traceback(vm), stderr);
    return tc_close(vm) || failed;
}
