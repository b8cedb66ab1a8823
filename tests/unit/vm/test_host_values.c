#include "tests/unit/vm/hosting.h"

TEST(values_go_in_and_come_out) {
    tc_value items[5], tuple, list, dict, item;
    assert_ok(tc_new_bool(vm, 7, &items[0]) || tc_new_int(vm, INT64_MIN, &items[1]) ||
              tc_new_float(vm, 0.5, &items[2]) || tc_new_string(vm, "é\0z", 4, &items[3]) ||
              tc_new_bytes(vm, "ab", -1, &items[4]));
    assert_ok(tc_new_tuple(vm, items, 5, &tuple) || tc_new_list(vm, &tuple, 1, &list) || tc_new_dict(vm, &dict));
    assert_ok(tc_set_item(vm, dict, items[2], list) || tc_set_global(vm, "x", dict));
    assert_shows(evaluate("x"), "{0.5: [(True, -9223372036854775808, 0.5, 'é\\x00z', b'ab')]}");

    const tc_value all[] = {TC_NONE, items[0], items[1], items[2], items[3], items[4], tuple, list, dict};
    for (int i = 0; i < 9; i++) {
        tc_type type;
        assert_ok(tc_type_of(vm, all[i], &type));
        assert_int_equal(type, TC_TYPE_NONE + i);
    }
    int64_t integer, length;
    double number;
    const char *text;
    assert_ok(tc_get_index(vm, tuple, -4, &item) || tc_to_int(vm, item, &integer) ||
              tc_to_float(vm, items[2], &number));
    assert_true(integer == INT64_MIN && number == 0.5);
    assert_ok(tc_to_string(vm, items[3], &text, &length));
    assert_int_equal(length, 4);
    assert_memory_equal(text, "é\0z", 5);
    assert_ok(tc_length(vm, tuple, &length) || tc_get_item(vm, dict, items[2], &item) || tc_to_list(vm, dict, &list));
    assert_int_equal(length, 5);
    assert_shows(list, "[0.5]");

    assert_raises(tc_to_int(vm, evaluate("2**64"), &integer), "OverflowError");
    assert_raises(tc_to_string(vm, dict, &text, NULL), "TypeError");
    assert_raises(tc_new_string(vm, "\xff", 1, &item), "UnicodeDecodeError");
    assert_raises(tc_get_global(vm, "absent", &item), "NameError");
    assert_int_equal(item, TC_NONE);
}

TEST(calls_take_keywords) {
    tc_value arguments[] = {evaluate("1"), evaluate("2"), evaluate("3")}, box, field;
    assert_ok(tc_run(vm, "class Box:\n  def __init__(self, a, b=0, *, c): self.parts = a, b, c"));
    assert_ok(tc_call_with_keywords(vm, evaluate("Box"), arguments, 3, (const char *[]){"c", "b"}, 2, &box));
    assert_ok(tc_get_attribute(vm, box, "parts", &field));
    assert_shows(field, "(1, 3, 2)");
    assert_raises(tc_call(vm, evaluate("Box"), arguments, 1, NULL), "TypeError");
    assert_misuse(tc_call_with_keywords(vm, evaluate("Box"), arguments, 3, (const char *[]){"c", "c"}, 2, &box));
}

TEST(stale_foreign_and_twice_released_handles_are_misuse) {
    tc_vm *other;
    tc_value mine = evaluate("[]"), theirs, copy;
    assert_ok(tc_open(&other) || tc_evaluate(other, "[]", &theirs));
    assert_misuse(tc_length(vm, theirs, NULL));
    assert_misuse(tc_release(other, mine));
    assert_ok(tc_duplicate(vm, mine, &copy) || tc_release(vm, mine));
    assert_misuse(tc_release(vm, mine));
    tc_value successor = evaluate("'in the same slot'");
    assert_misuse(tc_length(vm, mine, NULL));
    assert_misuse(tc_call(vm, evaluate("len"), &mine, 1, NULL));
    assert_misuse(tc_new_tuple(vm, (tc_value[]){successor, mine}, 2, NULL));
    assert_non_null(strstr(tc_error_message(vm), "released"));
    assert_shows(copy, "[]");
    assert_ok(tc_close(other) || tc_open(&other) || tc_evaluate(other, "[]", &copy));
    assert_misuse(tc_release(other, theirs));
    assert_ok(tc_close(other));
}

TEST(bad_arguments_are_misuse) {
    assert_misuse(tc_run(NULL, "1"));
    assert_misuse(tc_run(vm, NULL));
    assert_misuse(tc_get_global(vm, NULL, NULL));
    assert_misuse(tc_call(vm, TC_NONE, NULL, 1, NULL));
    assert_misuse(tc_new_list(vm, NULL, -1, NULL));
    assert_misuse(tc_configure(vm, 99, 0));
    assert_misuse(tc_configure(vm, TC_OPTION_THREADS, 0));
    assert_misuse(tc_execute(vm, evaluate("(lambda x: x).__code__"), NULL));
    assert_misuse(tc_raise(vm, "NoSuchError", ""));
}

TEST(errors_stay_on_the_vm) {
    tc_value code;
    assert_raises(tc_run(vm, "def f(x):\n    return 1 + x[2]\nf([])"), "IndexError");
    assert_string_equal(tc_error_message(vm), "list index out of range");
    assert_non_null(
        strstr(tc_error_traceback(vm), "line 2, in f\n    return 1 + x[2]\n               ~^^^\nIndexError"));
    assert_int_equal(tc_run(vm, "raise SystemExit(3)"), TC_EXIT);
    assert_raises(tc_run_file(vm, "no such file"), "FileNotFoundError");
    assert_int_equal(tc_compile(vm, "if x:", -1, "a", TC_SOURCE_INTERACTIVE, &code), TC_INCOMPLETE);
    assert_raises(tc_compile(vm, "if x)", -1, "a", TC_SOURCE_INTERACTIVE, &code), "SyntaxError");
    assert_raises(tc_run(vm, "class Bad(Exception):\n  def __str__(self): raise self\nraise Bad"), "Bad");
    assert_string_equal(tc_error_message(vm), "<exception str() failed>");
}

static tc_status apply(tc_vm *self, void *context, const tc_value *arguments, int count, tc_value *result) {
    (void)context;
    if (count == 0)
        return tc_raise(self, "TypeError", "apply needs a function");
    return tc_call(self, arguments[0], arguments + 1, count - 1, result);
}

static tc_status misbehave(tc_vm *self, void *context, const tc_value *arguments, int count, tc_value *result) {
    (void)context;
    *result = count ? arguments[0] : TC_NONE;
    return count == 0 ? tc_close(self) : count == 1 ? TC_OK : count == 2 ? tc_release(self, arguments[0]) : TC_ERROR;
}

TEST(host_functions_call_back) {
    define("apply", apply, NULL);
    define("misbehave", misbehave, NULL);
    assert_shows(evaluate("apply(apply, lambda a, b: a + b, 'x', 'y')"), "'xy'");
    assert_ok(tc_run(vm, "try: apply(lambda: {}['key'])\nexcept KeyError as error: caught = error"));
    assert_shows(evaluate("caught"), "KeyError('key')");
    assert_raises(tc_run(vm, "apply()"), "TypeError");
    assert_raises(tc_run(vm, "apply(len, x=1)"), "TypeError");
    assert_raises(tc_run(vm, "def again(): apply(again)\nagain()"), "RecursionError");
    assert_shows(evaluate("misbehave('own argument')"), "'own argument'");
    assert_raises(tc_run(vm, "misbehave()"), "SystemError");
    assert_raises(tc_run(vm, "misbehave(1, 2)"), "SystemError");
    assert_raises(tc_run(vm, "misbehave(1, 2, 3)"), "RuntimeError");
    assert_ok(tc_run(vm, "class Last:\n  def __del__(self):\n    try: apply(len, '')\n    except RuntimeError: pass\n"
                         "last = Last()"));
}

TEST(a_function_releases_its_context_once) {
    int releases = 0;
    tc_value function, module;
    assert_ok(tc_new_function(vm, "apply", apply, &releases, count_release, &function));
    assert_ok(tc_new_module(vm, "host", &module) || tc_set_attribute(vm, module, "apply", function));
    assert_ok(tc_release(vm, function) || tc_run(vm, "import host\nassert host.apply(abs, -2) == 2"));
    assert_ok(tc_new_module(vm, "host.part", NULL) || tc_run(vm, "import host.part\nhost.part.__name__"));
    assert_raises(tc_new_module(vm, "absent.part", NULL), "ModuleNotFoundError");
    assert_int_equal(releases, 0);
    assert_ok(tc_run(vm, "del host.apply\nimport gc\ngc.collect()"));
    assert_int_equal(releases, 1);
}

static void capture(void *text, int stream, const char *bytes, int64_t length) {
    strncat((char *)text + (stream == 2 ? 64 : 0), bytes, length);
}

static tc_status find(tc_vm *self, void *context, const char *name, tc_value *module) {
    (void)context;
    if (strcmp(name, "broken") == 0)
        return tc_raise(self, "OSError", "the archive is damaged");
    return strncmp(name, "game", 4) == 0 ? tc_new_string(self, "title = __name__", -1, module) : TC_OK;
}

TEST(output_and_imports_go_through_the_host) {
    char text[128] = "";
    assert_ok(tc_set_writer(vm, capture, text) || tc_set_importer(vm, find, NULL) || tc_add_argument(vm, "first"));
    assert_ok(tc_run(vm, "import sys, game.level\nprint(game.level.title, sys.argv)\nprint('oh', file=sys.stderr)"));
    assert_ok(tc_set_writer(vm, NULL, NULL));
    assert_string_equal(text, "game.level ['first']\n");
    assert_string_equal(text + 64, "oh\n");
    assert_raises(tc_import(vm, "broken", NULL), "OSError");
    assert_raises(tc_import(vm, "absent", NULL), "ModuleNotFoundError");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HOSTED(values_go_in_and_come_out),
        HOSTED(calls_take_keywords),
        HOSTED(stale_foreign_and_twice_released_handles_are_misuse),
        HOSTED(bad_arguments_are_misuse),
        HOSTED(errors_stay_on_the_vm),
        HOSTED(host_functions_call_back),
        HOSTED(a_function_releases_its_context_once),
        HOSTED(output_and_imports_go_through_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
