/* Fails the Nth allocation, for each N in turn, once and lastingly. Each failure must give MemoryError, leave a VM that
 * works, and leak nothing. */
#include "tests/unit/vm/machine.h"

static const char *const scripts[] = {
    "def f(a, b=2, *rest, c, **options):\n"
    "    return lambda: (a, b, rest, c, options)\n"
    "assert f(1, 2, 3, c=4, d=5)() == (1, 2, (3,), 4, {'d': 5})\n"
    "assert f(*[1], **{'c': 3})()[3] == 3\n"
    "def deep(n): return n and deep(n - 1) + 1\n"
    "assert deep(400) == 400\n"
    "first, *others = [x * x for x in range(9) if x % 2]\n"
    "assert {first: {*others}} == {1: {9, 25, 49}} and f'{first!r:>3}{2**70}'.split()\n",

    "class Meta(type):\n"
    "    def __call__(cls, *args): return super().__call__(*args)\n"
    "class A(metaclass=Meta):\n"
    "    __slots__ = ('x',)\n"
    "    def __init_subclass__(cls, **options): cls.options = options\n"
    "    def __init__(self, x): self.x = x\n"
    "class M: tag: list[int] | None = 1\n"
    "class B(A, M, key=1):\n"
    "    @property\n"
    "    def y(self): return self.x + self.tag\n"
    "    @classmethod\n"
    "    def make(cls): return cls(1)\n"
    "    def __add__(self, other): return B(self.x + other)\n"
    "    def __getattr__(self, name): return name\n"
    "b = B.make() + 1\n"
    "b.me = b\n"
    "assert (b.y, b.z, isinstance(b, A)) == (3, 'z', True) and repr(b) and dir(b)\n",

    "def inner():\n"
    "    try:\n"
    "        yield (yield 1)\n"
    "    except KeyError:\n"
    "        return [2]\n"
    "def outer(): yield (yield from inner())\n"
    "g = outer()\n"
    "assert (next(g), g.send('a'), g.throw(KeyError)) == (1, 'a', [2])\n"
    "g.close()\n"
    "assert sum(x for x in (1, 2)) == 3\n",

    "class Quiet:\n"
    "    def __enter__(self): return [self]\n"
    "    def __exit__(self, kind, error, traceback): return kind is not MemoryError\n"
    "with Quiet() as q:\n"
    "    try:\n"
    "        q.missing\n"
    "    except AttributeError as error:\n"
    "        raise OSError(2, 'gone', str(error)) from error\n"
    "for text in ('1 +', 'undefined', '(lambda a: 0)()', '__import__(\"absent.part\")'):\n"
    "    try:\n"
    "        eval(text)\n"
    "    except (SyntaxError, NameError, TypeError, ImportError) as error:\n"
    "        assert str(error)\n",
};

static void sweep_scripts(bool lasting) {
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        bool reached = true;
        for (uint64_t nth = 1; reached; nth++) {
            VM *vm = machine_new();
            uint64_t before = vm->allocator.system_allocations;
            allocator_fail_at(&vm->allocator, nth, lasting);
            bool succeeded = machine_run(vm, scripts[i]);
            reached = !succeeded || vm->allocator.system_allocations - before >= nth;
            allocator_fail_at(&vm->allocator, 0, false);
            if (!succeeded && !vm_catch(vm, MemoryError))
                fail_msg("script %zu, allocation %zu: %s", i, (size_t)nth, vm->exception->header.type->name);
            machine_expect_success(vm, scripts[i]);
            if (vm_free(vm))
                fail_msg("script %zu leaks when allocation %zu fails", i, (size_t)nth);
        }
    }
}

TEST(one_failure_is_survived) {
    sweep_scripts(false);
}

TEST(lasting_failure_is_survived) {
    sweep_scripts(true);
}

TEST(making_a_vm_can_fail_anywhere) {
    VM *vm = NULL;
    for (uint64_t nth = 1; !vm; nth++) {
        Allocator allocator;
        allocator_init(&allocator, false);
        allocator_fail_at(&allocator, nth, true);
        vm = vm_new(&allocator, NULL);
    }
    assert_int_equal(vm_free(vm), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_failure_is_survived),
        cmocka_unit_test(lasting_failure_is_survived),
        cmocka_unit_test(making_a_vm_can_fail_anywhere),
    };
    return cmocka_run_group_tests_name("allocation failure", tests, NULL, NULL);
}
