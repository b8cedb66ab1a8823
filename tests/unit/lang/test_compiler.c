#include "lang/compiler/compiler.h"
#include "lang/compiler/listing.h"
#include "tests/unit/unit.h"

#include <string.h>

static const char program[] =
    "from __future__ import annotations\n"
    "from typing import TYPE_CHECKING, Any, TypeAlias, cast, overload, Kept\n"
    "import a.b.c as d, e.f\n"
    "if TYPE_CHECKING: import unseen\n"
    "Alias: TypeAlias = list[Any]\n"
    "@overload\n"
    "def größe(a: int) -> Any: ...\n"
    "@d\n"
    "class C(Kept, x=1):\n"
    "    __field: Any = 10**30, 0x1ffffffffffffffff, 1.5, 2j, b'x' b'y'\n"
    "    def f(self, a, /, b=1, *c, d=[], **e) -> Any:\n"
    "        for i, *j in cast(Any, c):\n"
    "            try:\n"
    "                with a as k, b: return [lambda: (i, m) for m in j if (n := m)], super().f(*c, **e, z=0)\n"
    "            except (A, B) as error: raise C from error\n"
    "            finally: yield from (x for x in f'{a=:>{b}}' 'z' if 0 < x < 2)\n"
    "async def g(): await [x async for x in y]\n"
    "match d:\n"
    "    case [1, *p] | {-1: C(e.f, k=p)} as q if q: assert p == len(q)\n"
    "    case _: pass\n";

static bool compile(Buffer *image, Error *error, bool is_library) {
    return compile_source(image, error, program, strlen(program),
                          &(CompileOptions){"test", .is_library = is_library, .shows_assertions = !is_library});
}

TEST(each_failed_allocation_is_reported_and_leaks_nothing) {
    for (int variant = 0; variant < 4; variant++) {
        bool compiled = false;
        uint64_t nth = 1;
        for (; !compiled; nth++) {
            Allocator allocator;
            allocator_init(&allocator, false);
            allocator_fail_at(&allocator, nth, variant & 1);
            Buffer image = {.allocator = &allocator};
            Error error;
            compiled = compile(&image, &error, variant & 2);
            assert_int_equal(error.kind, compiled ? ERROR_NONE : ERROR_MEMORY);
            buffer_free(&image);
            assert_int_equal(allocator.live_bytes, 0);
            allocator_finish(&allocator);
        }
        assert_true(nth > 20);
    }
}

TEST(library_code_loses_what_only_a_type_checker_reads) {
    Allocator allocator;
    allocator_init(&allocator, true);
    for (int is_library = 0; is_library < 2; is_library++) {
        Buffer image = {.allocator = &allocator}, text = image;
        Error error;
        assert_true(compile(&image, &error, is_library));
        list_image(&text, (const Image *)image.bytes);
        const char *const erased[] = {"'TYPE_CHECKING'", "'unseen'", "'cast'", "'overload'", "'TypeAlias'", "'return'"};
        for (size_t i = 0; i < COUNT_OF(erased); i++)
            assert_int_equal(!strstr(text.bytes, erased[i]), is_library);
        assert_non_null(strstr(text.bytes, "'Kept'"));
        assert_non_null(strstr(text.bytes, "ANNOTATE"));
        buffer_free(&image);
        buffer_free(&text);
    }
    allocator_finish(&allocator);
}

TEST(a_cast_that_is_not_from_typing_is_kept) {
    Allocator allocator;
    allocator_init(&allocator, true);
    Buffer image = {.allocator = &allocator}, text = image;
    const char *source = "from _tensor import cast\ncast(x, dtype)";
    assert_true(
        compile_source(&image, &(Error){0}, source, strlen(source), &(CompileOptions){"test", .is_library = true}));
    list_image(&text, (const Image *)image.bytes);
    assert_non_null(strstr(text.bytes, "CALL"));
    buffer_free(&image);
    buffer_free(&text);
    allocator_finish(&allocator);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_failed_allocation_is_reported_and_leaks_nothing),
        cmocka_unit_test(library_code_loses_what_only_a_type_checker_reads),
        cmocka_unit_test(a_cast_that_is_not_from_typing_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
