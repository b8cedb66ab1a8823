/* Calls every builtin, and every method and attribute of the values below, with arguments of every kind. Whatever they
 * raise, they must not crash, hang or leak. SWEEP_STRIDE=1 in the environment tries every pair of arguments. */
#include "tests/unit/vm/machine.h"

#include <stdlib.h>

static const char sweep[] =
    "class Plain:\n"
    "    def method(self, *args): return super().__init__\n"
    "class Slotted: __slots__ = ('x',)\n"
    "class Liar:\n"
    "    __len__ = __index__ = __hash__ = lambda self: 1 << 62\n"
    "    __getitem__ = __eq__ = __lt__ = __call__ = __iter__ = __str__ = __get__ = lambda self, *args: None\n"
    "class Vandal:\n"
    "    def wreck(self, *args): return len([v.clear() for v in victims][:0]) + 1\n"
    "    __index__ = __hash__ = __eq__ = __lt__ = __call__ = __len__ = wreck\n"
    "def generator():\n"
    "    try: yield from (1, 2)\n"
    "    finally: pass\n"
    "def caught():\n"
    "    try: 1 / 0\n"
    "    except Exception as error: return error\n"
    "def kept(victim): return victims.append(victim) or victim\n"
    "def unmade(kind): return kind.__new__(type('Sub', (kind,), {}))\n"
    "makers = [eval('lambda: ' + text) for text in '''None; True; 0; -1; 3; 2**31; 2**63-1; -2**63; 2**70; 1.5; 1e308;"
    " float('nan'); 1j; ''; 'x'; '{0}%s é'; '__class__'; b'a b'; kept(bytearray(b'ab')); (); (1, 'a'); (Plain,); ...;"
    " kept([3, Vandal(), 2]); kept({'a': 1, Vandal(): 2}); kept({1, Vandal()}); frozenset('a'); {1: 2}.items();"
    " range(2**62); slice(-2**63, None, -1); iter([1]); generator(); caught(); caught().__traceback__; OSError(2, 'a', "
    "3);"
    " SyntaxError(); unmade(UnicodeDecodeError); Plain(); Slotted(); Slotted.x; Liar(); Vandal(); type('T', (Plain,), "
    "{});"
    " type('M', (type,), {}); type; int; object; KeyError; Plain().method; lambda *a: a; generator.__code__; len;"
    " list.append; int.__add__; type.__dict__['__name__']; property(len); unmade(property); unmade(classmethod);"
    " unmade(staticmethod); super(Plain, Plain()); list[int]; int | str; unmade(int); unmade(str); unmade(dict);"
    " type(builtins)('m')'''.split(';')]\n"
    "victims, serial = [], 0\n"
    "def attempt(find, *chosen):\n"
    "    victims.clear()\n"
    "    contained(lambda: repr(find()(*[make() for make in chosen])))\n"
    "def sweep(find):\n"
    "    global serial\n"
    "    attempt(find)\n"
    "    size = len(makers)\n"
    "    serial += 1\n"
    "    for first in makers[serial % stride::stride]: attempt(find, first)\n"
    "    for n in range(serial * 7 % stride**2, size * size, stride**2):\n"
    "        attempt(find, makers[n % size], makers[n // size])\n"
    "        if n % 3 == 0: attempt(find, makers[n % size], makers[n // size], makers[(n * 5 + serial) // 3 % size])\n"
    "for name, value in list(vars(builtins).items()):\n"
    "    if callable(value) and name not in ('globals', 'locals', 'vars', 'contained'): sweep(lambda: value)\n"
    "for make in makers:\n"
    "    for name in dir(type(make())):\n"
    "        sweep(lambda: getattr(make(), name))\n"
    "        for other in makers[serial % stride::stride]: attempt(lambda: setattr(make(), name, other()))\n"
    "        attempt(lambda: delattr(make(), name))\n";

static void discard_output(void *context UNUSED, Stream stream UNUSED, const char *bytes UNUSED, size_t length UNUSED) {
}

/* Makes the call under a step budget, and drops any exception but the one that reports a fault of the VM's own. */
NATIVE(contained) {
    vm_set_step_budget(vm, 2000);
    Value result = value_call(vm, args[0], NULL, 0, NULL);
    assert_true(value_is_empty(result) == vm_failed(vm));
    value_release(vm, result);
    vm_set_step_budget(vm, UINT64_MAX);
    if (vm_exception_is(vm, SystemError))
        return VALUE_EMPTY;
    vm_clear_exception(vm);
    return VALUE_NONE;
}

TEST(no_argument_brings_the_vm_down) {
    static const NativeSpec row = {"contained", contained, "action"};
    const char *stride = getenv("SWEEP_STRIDE");
    VM *vm = machine_new();
    vm->write = discard_output;
    vm->allocator.limit = 16 << 20;
    assert_true(dict_set_text(vm, vm->builtins, "contained", native_new(vm, &row, VALUE_NONE)));
    assert_true(dict_set_text(vm, vm->builtins, "builtins", vm_import(vm, "builtins")));
    assert_true(dict_set_text(vm, vm->builtins, "stride", value_int(stride ? strtol(stride, NULL, 10) : 7)));
    machine_expect_success(vm, sweep);
    assert_int_equal(vm_free(vm), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_argument_brings_the_vm_down)};
    return cmocka_run_group_tests_name("arguments", tests, NULL, NULL);
}
