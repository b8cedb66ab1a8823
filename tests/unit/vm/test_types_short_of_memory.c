/* Runs every one-line case of the language tests with each of its allocations failing in turn. A case must then raise
 * MemoryError or give its usual outcome, must leave its operands usable, and must leak nothing. */
#include "tests/unit/vm/machine.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

static const char driver[] =
    "def outcome(statements, expression, scope):\n"
    "    try:\n"
    "        exec(statements, scope)\n"
    "        return repr(eval(expression, scope))\n"
    "    except Exception as error:\n"
    "        return type(error)\n"
    "def attempt(cases, nth, lasting):\n"
    "    scope = {}\n"
    "    for case in cases[:-1]:\n"
    "        outcome(*case, scope)\n"
    "    result, reached = call_failing(nth, lasting, outcome, *cases[-1], scope)\n"
    "    repr(scope)\n"
    "    return result, reached\n"
    "cases, failures = [], 0\n"
    "for line in source.split('\"\"\"')[1].strip().split('\\n'):\n"
    "    statements, _, expression = line.rpartition(';;')\n"
    "    cases.append((compile(statements, '', 'exec'), compile(expression.strip(), '', 'eval')))\n"
    "    usual, _ = attempt(cases, 0, False)\n"
    "    for lasting in (False, True):\n"
    "        for nth in range(1, 200):\n"
    "            result, reached = attempt(cases, nth, lasting)\n"
    "            assert result in (usual, MemoryError), (line, nth, result)\n"
    "            failures += result is MemoryError\n"
    "            if not reached:\n"
    "                break\n"
    "assert failures > 0\n";

/* Gives what the call returns, or MemoryError, and whether it came as far as the failure. */
NATIVE(call_failing) {
    uint64_t before = vm->allocator.system_allocations;
    allocator_fail_at(&vm->allocator, args[0].integer, args[1].integer);
    Value result = value_call(vm, args[2], args + 3, count - 3, NULL);
    allocator_fail_at(&vm->allocator, 0, false);
    Value memory_error = value_object(vm_type(vm, &exception_types[MemoryError]));
    if (vm_catch(vm, MemoryError))
        result = value_retain(memory_error);
    bool reached = value_identical(result, memory_error) ||
                   vm->allocator.system_allocations - before + 1 >= (uint64_t)args[0].integer;
    return TUPLE_OF_OWNED(vm, result, value_bool(reached));
}

static void sweep(const char *path, const char *source) {
    static const NativeSpec spec = {"call_failing", call_failing, "nth: int, lasting: bool, function, *arguments"};
    VM *vm = machine_new();
    assert_true(dict_set_text(vm, vm->builtins, spec.name, native_new(vm, &spec, VALUE_NONE)));
    assert_true(dict_set_text(vm, vm->builtins, "source", str_from_text(vm, source)));
    machine_expect_success(vm, driver);
    if (vm_free(vm))
        fail_msg("%s leaks", path);
}

TEST(every_case_survives_each_failure) {
    static const char opening[] = "from _outcome import show\n\nshow(r\"\"\"";
    glob_t paths;
    size_t swept = 0;
    assert_int_equal(glob("tests/language/*/*.tc", 0, NULL, &paths), 0);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        FILE *file = fopen(paths.gl_pathv[i], "r");
        char *source = NULL;
        assert_non_null(file);
        assert_true(getdelim(&source, &(size_t){0}, 0, file) > 0);
        fclose(file);
        if (strncmp(source, opening, strlen(opening)) == 0) {
            sweep(paths.gl_pathv[i], source);
            swept++;
        }
        free(source);
    }
    globfree(&paths);
    assert_true(swept > 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_case_survives_each_failure)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
