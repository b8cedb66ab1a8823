/* What a host relies on to contain a script: the stack, memory and step limits, interrupts, and the collector. */
#include "tests/unit/vm/machine.h"

#include <pthread.h>
#include <unistd.h>

static const char *const endless_scripts[] = {
    "while True: pass",
    "while True:\n    try:\n        while True: pass\n    except BaseException: pass",
    "def f():\n    try: f()\n    finally: f()\nf()",
    "sum(range(1 << 62))",
    "max(iter(int, 1))",
    "-1 in (x for x in range(1 << 62))",
    "class A:\n    def __del__(self):\n        while True: pass\nwhile True: A()",
};

TEST(the_step_budget_ends_any_loop) {
    VM *vm = machine_new();
    for (size_t i = 0; i < COUNT_OF(endless_scripts); i++) {
        vm_set_step_budget(vm, 20000);
        machine_expect_error(vm, endless_scripts[i], TimeoutError);
    }
    vm_set_step_budget(vm, 1100);
    machine_expect_success(vm, "for i in range(1000): pass");
    vm_set_step_budget(vm, 900);
    machine_expect_error(vm, "for i in range(1000): pass", TimeoutError);
    assert_int_equal(vm_free(vm), 0);
}

static void *interrupt_soon(void *vm) {
    usleep(2000);
    vm_interrupt(vm);
    return NULL;
}

TEST(an_interrupt_ends_any_loop) {
    for (size_t i = 0; i < COUNT_OF(endless_scripts); i++) {
        VM *vm = machine_new();
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, interrupt_soon, vm), 0);
        machine_expect_error(vm, endless_scripts[i], KeyboardInterrupt);
        pthread_join(thread, NULL);
        assert_int_equal(vm_free(vm), 0);
    }
}

static const char deep_script[] = "def refused(action):\n"
                                  "    try: action()\n"
                                  "    except RecursionError: return True\n"
                                  "def chain(wrap, value=None):\n"
                                  "    for _ in range(30000): value = wrap(value)\n"
                                  "    return value\n"
                                  "class A:\n"
                                  "    def __add__(self, other): return self + other\n"
                                  "    def __getattr__(self, name): return self.other\n"
                                  "    def __repr__(self): return repr([self])\n"
                                  "class Loop: pass\n"
                                  "Loop.__call__ = Loop()\n"
                                  "def g(): yield from g()\n"
                                  "assert refused(lambda: A() + 1) and refused(lambda: A().x) and refused(Loop())\n"
                                  "assert refused(lambda: repr(A())) and refused(lambda: next(g()))\n"
                                  "assert refused(lambda: repr(chain(lambda v: [v])))\n"
                                  "assert refused(lambda: hash(chain(lambda v: (v,))))\n"
                                  "assert refused(lambda: chain(lambda v: {1: v}) == chain(lambda v: {1: v}))\n"
                                  "assert refused(lambda: isinstance(1, chain(lambda v: (v,))))\n"
                                  "assert refused(lambda: next(chain(lambda v: map(abs, v), [1])))\n"
                                  "assert refused(chain(staticmethod, int))\n"
                                  "chain(lambda v: lambda: v), chain(ValueError), chain(lambda v: slice(v, v))\n";

static void *run_deep_script(void *succeeded) {
    VM *vm = machine_new();
    vm_set_recursion_limit(vm, 1000000);
    *(bool *)succeeded = machine_run(vm, deep_script) && vm_free(vm) == 0;
    return NULL;
}

TEST(deep_data_and_recursion_are_safe_on_a_small_stack) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 * 1024);
    pthread_t thread;
    bool succeeded = false;
    assert_int_equal(pthread_create(&thread, &attributes, run_deep_script, &succeeded), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    assert_true(succeeded);
}

TEST(calls_between_scripts_need_no_c_stack) {
    VM *vm = machine_new();
    vm->c_stack_limit = 192 * 1024;
    vm_mark_stack(vm);
    vm_set_recursion_limit(vm, 100000);
    machine_expect_success(vm, "class A:\n"
                               "    def __init__(self, n): self.n = n and self(n - 1) + 1\n"
                               "    def __call__(self, *args): return self.step(*args)\n"
                               "    def step(self, n): return A(n).depth\n"
                               "    @property\n"
                               "    def depth(self): return self.n\n"
                               "assert A(20000).n == 20000\n");
    assert_int_equal(vm_free(vm), 0);
}

static uint64_t allocations_of(const char *body, int turns) {
    VM *vm = machine_new();
    Value text = str_printf(vm,
                            "class A:\n"
                            "    def __call__(self, x): return self.method(x, y=1)\n"
                            "    def method(self, x, y=0): return x + y\n"
                            "a, text, table, row = A(), '', {'k': ''}, ['']\n"
                            "a.text = ''\n"
                            "for i in range(%d): %s\n",
                            turns, body);
    machine_expect_success(vm, as_str(text)->bytes);
    value_release(vm, text);
    uint64_t count = vm->allocator.system_allocations;
    assert_int_equal(vm_free(vm), 0);
    return count;
}

TEST(calls_between_scripts_allocate_nothing) {
    assert_int_equal(allocations_of("a(i)", 1000), allocations_of("a(i)", 2000));
    assert_int_not_equal(allocations_of("A()", 1000), allocations_of("A()", 2000));
}

TEST(appending_to_a_string_seldom_copies_it) {
    const char *const bodies[] = {"text += 'x'", "a.text += 'x'", "table['k'] += 'x'", "row[0] += 'x'"};
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        assert_in_range(allocations_of(bodies[i], 2000) - allocations_of(bodies[i], 1000), 1, 5);
}

TEST(cycles_are_collected_under_a_memory_limit) {
    VM *vm = machine_new();
    vm->allocator.limit = 48 << 20;
    machine_expect_success(vm, "for i in range(200000):\n"
                               "    def closure(): return closure\n"
                               "    ring = [closure]; ring.append(ring)\n"
                               "for i in range(3000):\n"
                               "    class Holder: pass\n"
                               "    Holder.one = Holder(); Holder.one.data = bytes(100000)\n");
    machine_expect_error(vm, "kept = []\nwhile True: kept.append(bytes(1000))", MemoryError);
    machine_expect_success(vm, "assert len(bytes(1 << 20))");
    assert_int_equal(vm_free(vm), 0);
}

static Site last_site;

static bool note_site(VM *vm) {
    last_site = vm_site(vm);
    return true;
}

TEST(a_site_names_its_line_while_its_code_lives) {
    VM *vm = machine_new();
    vm->barrier = note_site;
    const char *text = "x = 1\ntry: pass\nexcept ValueError: pass\n", *filename;
    Code *code = vm_compile(vm, text, strlen(text), "site.tc", COMPILE_MODULE);
    Dict *globals = dict_new(vm);
    assert_true(value_is_none(code_run(vm, code, globals, VALUE_EMPTY)));
    SourceSpan span;
    assert_true(vm_locate_site(vm, last_site, &filename, &span));
    assert_string_equal(filename, "site.tc");
    assert_int_equal(span.line, 2);
    object_release(vm, globals);
    object_release(vm, code);
    machine_expect_success(vm, "def f(): pass\nf()");
    assert_false(vm_locate_site(vm, last_site, &filename, &span));
    assert_int_equal(vm_free(vm), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_step_budget_ends_any_loop),
        cmocka_unit_test(an_interrupt_ends_any_loop),
        cmocka_unit_test(deep_data_and_recursion_are_safe_on_a_small_stack),
        cmocka_unit_test(calls_between_scripts_need_no_c_stack),
        cmocka_unit_test(calls_between_scripts_allocate_nothing),
        cmocka_unit_test(appending_to_a_string_seldom_copies_it),
        cmocka_unit_test(cycles_are_collected_under_a_memory_limit),
        cmocka_unit_test(a_site_names_its_line_while_its_code_lives),
    };
    return cmocka_run_group_tests_name("limits", tests, NULL, NULL);
}
