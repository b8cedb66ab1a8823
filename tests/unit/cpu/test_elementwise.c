#include "tests/unit/cpu/fixture.h"

#include "ops/device/formulas/random.h"

typedef enum ResultRule { RESULT_SAME, RESULT_BOOL, RESULT_PART, RESULT_OTHER } ResultRule;

static const struct {
    int arity;
    DtypeDomain domain;
    ResultRule result;
} rules[] = {
#define X(name, spelling, arity, domain, result) {arity, DOMAIN_##domain, RESULT_##result},
    ELEMENTWISE_PRIMITIVES(X)
#undef X
};

static bool is_defined(Primitive primitive, Dtype dtype) {
    static const char *const kinds[] = {
        [DOMAIN_ALL] = "busfc", [DOMAIN_NUMBERS] = "usfc", [DOMAIN_ORDERED] = "busf", [DOMAIN_REALS] = "usf",
        [DOMAIN_BITS] = "bus",  [DOMAIN_FLOATS] = "f",     [DOMAIN_INEXACT] = "fc",   [DOMAIN_COMPLEXES] = "c"};
    return strchr(kinds[rules[primitive].domain], "busfc"[dtype_kind(dtype)]) && primitive != PRIMITIVE_CAST &&
           !(primitive == PRIMITIVE_COMPLEX && dtype_is_half(dtype));
}

static Dtype result_of(Primitive primitive, Dtype dtype) {
    switch (rules[primitive].result) {
    case RESULT_BOOL: return DTYPE_BOOL;
    case RESULT_PART: return dtype_real(dtype);
    case RESULT_OTHER: return dtype == DTYPE_FLOAT32 ? DTYPE_COMPLEX64 : DTYPE_COMPLEX128;
    default: return dtype;
    }
}

static int random_shape(int64_t sizes[3]) {
    int rank = 1 + (int)random_below(3);
    for (int axis = 0; axis < rank; axis++)
        sizes[axis] = axis == rank - 1 ? ONE_OF(1, 3, 16, 21, 70) : ONE_OF(1, 2, 5, 17);
    return rank;
}

static void plant_special_values(const Sample *sample) {
    static const double values[] = {NAN, INFINITY, -INFINITY, -0.0, 1e30, -1e-40, 100.5, -200, 3e5};
    for (size_t k = 0; dtype_is_float(sample->dtype) && k < COUNT_OF(values); k++)
        set_value(sample->dtype, nth_element(sample, random_below(count_of(sample))), values[k]);
}

static void check_against_formula(Primitive primitive, Dtype dtype, int rank, const int64_t *sizes, bool is_dense) {
    Sample inputs[3], output = sample_of(result_of(primitive, dtype), rank, sizes,
                                         !is_dense && (primitive == PRIMITIVE_COPY || primitive == PRIMITIVE_ADD));
    int arity = rules[primitive].arity;
    assert_int_equal(arity, primitive_arity(primitive));
    for (int k = 0; k < arity; k++) {
        inputs[k] = sample_of(arity == 3 && k == 0 ? DTYPE_BOOL : dtype, rank, sizes, is_dense ? DENSE : BROADCAST);
        plant_special_values(&inputs[k]);
    }
    assert_true(try_task(primitive, NULL, &output, arity, inputs));
    for (int64_t n = 0; n < count_of(&output); n++) {
        _Alignas(DTYPE_MAX_SIZE) char wanted[DTYPE_MAX_SIZE];
        const void *arguments[3];
        for (int k = 0; k < arity; k++)
            arguments[k] = nth_element(&inputs[k], n);
        cpu_compute_one(primitive, dtype, wanted, arguments);
        double complex got = value_at(output.dtype, nth_element(&output, n)), formula = value_at(output.dtype, wanted);
        if (!is_near(got, formula, 10 * unit_roundoff(output.dtype)) && !(cabs(got - formula) < 1e-43))
            fail_msg("primitive %d on %s gives %g at %g, not %g", primitive, dtype_name(dtype), creal(got),
                     nth_real(&inputs[0], n), creal(formula));
    }
    free_samples();
}

TEST(every_loop_agrees_with_its_formula) {
    for (int primitive = 0; primitive < ELEMENTWISE_COUNT; primitive++) {
        for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
            for (int round = 0; round < 4 && is_defined(primitive, dtype); round++) {
                int64_t sizes[3];
                int rank = random_shape(sizes);
                check_against_formula(primitive, dtype, rank, sizes, round == 0);
            }
        }
    }
}

TEST(large_arrays_are_tiled_and_threaded) {
    for (int round = 0; round < 24; round++)
        check_against_formula(ONE_OF(PRIMITIVE_COPY, PRIMITIVE_ADD, PRIMITIVE_SELECT, PRIMITIVE_LESS),
                              ONE_OF(DTYPE_FLOAT32, DTYPE_FLOAT64, DTYPE_INT8, DTYPE_FLOAT16), 3,
                              round % 2 ? (int64_t[]){2, 150, 301} : (int64_t[]){3, 2, 17001}, round < 4);
}

TEST(every_cast_keeps_the_value) {
    for (int from = 0; from < DTYPE_COUNT; from++) {
        for (int to = 0; to < 2 * DTYPE_COUNT; to++) {
            int64_t sizes[3];
            int rank = random_shape(sizes);
            Sample input = sample_of(from, rank, sizes, to % 2 ? BROADCAST : DENSE);
            Sample output = sample_of(to / 2, rank, sizes, to % 2 ? SPACED : DENSE);
            RUN(PRIMITIVE_CAST, NULL, &output, input);
            for (int64_t n = 0; n < count_of(&output); n++)
                assert_element(&output, n, value_at(from, nth_element(&input, n)), 0);
            free_samples();
        }
    }
}

static double cast_one(Dtype to, double value) {
    Sample input = sample_of(DTYPE_FLOAT64, 1, (int64_t[]){1}, DENSE), output = sample_of(to, 1, (int64_t[]){1}, DENSE);
    set_value(DTYPE_FLOAT64, input.address, value);
    RUN(PRIMITIVE_CAST, NULL, &output, input);
    return nth_real(&output, 0);
}

TEST(casts_round_once_and_wrap) {
    assert_true(cast_one(DTYPE_FLOAT16, 1 + 0x1p-11 + 0x1p-40) == 1 + 0x1p-10);
    assert_true(cast_one(DTYPE_FLOAT16, 1 + 0x1p-11) == 1);
    assert_true(cast_one(DTYPE_FLOAT16, 65536) == INFINITY);
    assert_true(cast_one(DTYPE_BFLOAT16, -1e300) == -INFINITY);
    assert_true(cast_one(DTYPE_UINT8, -1.5) == 255);
    assert_true(cast_one(DTYPE_UINT64, 1e19) == 1e19);
    assert_true(cast_one(DTYPE_INT64, NAN) == -0x1p63);
    assert_true(cast_one(DTYPE_BOOL, NAN) == 1);
}

static long double sigmoid(long double x) {
    return 1 / (1 + expl(-x));
}

/* The greatest error in units of the last place, over evenly spread numbers and over numbers of every magnitude. */
static double worst_error(Primitive primitive, Dtype dtype, long double exact(long double), double limit) {
    enum { COUNT = 20000 };
    Sample x = sample_of(dtype, 1, (int64_t[]){COUNT}, DENSE), y = sample_of(dtype, 1, (int64_t[]){COUNT}, DENSE);
    int least = dtype == DTYPE_FLOAT32 ? -125 : -1021;
    for (int n = 0; n < COUNT; n++) {
        double unit = ((double)random_below(1 << 30) + (double)random_below(1 << 30) * 0x1p-30) * 0x1p-29 - 1;
        double scales[] = {limit, 4, 1, ldexp(1, (int)random_below(-2 * least + 20) + least - 20)};
        set_value(dtype, nth_element(&x, n), unit * scales[n % 4]);
    }
    RUN(primitive, NULL, &y, x);
    double worst = 0;
    for (int n = 0; n < COUNT; n++) {
        long double wanted = exact(nth_real(&x, n));
        int exponent = least;
        if (isnan(wanted) || fabsl(wanted) > ldexpl(1, 3 - least))
            assert_element(&y, n, (double)wanted, 0);
        else if (frexpl(wanted, &exponent) != 0 || (exponent = least))
            worst = fmax(worst, (double)(fabsl(nth_real(&y, n) - wanted) /
                                         ldexpl(unit_roundoff(dtype), (int)larger(exponent, least))));
        assert_int_equal(isnan(wanted) != 0, isnan(nth_real(&y, n)) != 0);
    }
    free_samples();
    return worst;
}

TEST(elementary_functions_are_within_four_ulps) {
    static const struct {
        Primitive primitive;
        long double (*exact)(long double);
        double limit;
    } functions[] = {{PRIMITIVE_EXP, expl, 110},        {PRIMITIVE_EXP, expl, 750},   {PRIMITIVE_EXPM1, expm1l, 100},
                     {PRIMITIVE_LOG, logl, 1000},       {PRIMITIVE_LOG1P, log1pl, 2}, {PRIMITIVE_TANH, tanhl, 25},
                     {PRIMITIVE_SIGMOID, sigmoid, 110}, {PRIMITIVE_ERF, erfl, 5},     {PRIMITIVE_SIN, sinl, 120000},
                     {PRIMITIVE_COS, cosl, 120000},     {PRIMITIVE_TAN, tanl, 1000},  {PRIMITIVE_LOG2, log2l, 1000},
                     {PRIMITIVE_LOG10, log10l, 1000},   {PRIMITIVE_ASIN, asinl, 1},   {PRIMITIVE_ACOS, acosl, 1},
                     {PRIMITIVE_ATAN, atanl, 100},      {PRIMITIVE_SINH, sinhl, 91},  {PRIMITIVE_COSH, coshl, 91},
                     {PRIMITIVE_ATANH, atanhl, 1},      {PRIMITIVE_ERFC, erfcl, 9}};
    for (size_t k = 0; k < COUNT_OF(functions); k++) {
        for (int dtype = DTYPE_FLOAT32; dtype <= DTYPE_FLOAT64; dtype++) {
            double ulps = worst_error(functions[k].primitive, dtype, functions[k].exact, functions[k].limit);
            if (ulps > 4)
                fail_msg("function %zu on %s is out by %g ulps", k, dtype_name(dtype), ulps);
        }
    }
}

TEST(integer_formulas_handle_the_edges) {
    assert_int_equal(formula_FLOOR_DIVIDE_int32(-7, 2), -4);
    assert_int_equal(formula_FLOOR_DIVIDE_int32(INT32_MIN, -1), INT32_MIN);
    assert_int_equal(formula_FLOOR_DIVIDE_int64(-7, 0), 0);
    assert_int_equal(formula_REMAINDER_int32(-7, 2), 1);
    assert_int_equal(formula_REMAINDER_int64(7, -2), -1);
    assert_int_equal(formula_FMOD_int64(INT64_MIN, -1), 0);
    assert_int_equal(formula_POWER_int32(3, 4), 81);
    assert_int_equal(formula_POWER_int32(2, -1), 0);
    assert_int_equal(formula_POWER_int32(-1, -3), -1);
    assert_int_equal(formula_SHIFT_LEFT_uint32(1, 32), 0);
    assert_int_equal(formula_SHIFT_RIGHT_int64(-5, 64), -1);
}

TEST(real_formulas_match_known_values) {
    assert_true(formula_FLOOR_DIVIDE_float64(1, 0.1) == 9);
    assert_true(formula_REMAINDER_float64(-1, 3) == 2);
    assert_true(isnan(formula_MAXIMUM_float32(1, NAN)) && isnan(formula_MINIMUM_float32(NAN, 1)));
    for (int k = -59; k < 60; k++)
        assert_true(is_near(erf(special_erfinv(erf(k / 10.0))), erf(k / 10.0), 1e-15));
    assert_true(is_near(erfc(special_erfinv(1 - 0x1p-50)), 0x1p-50, 1e-13));
    double euler = 0.5772156649015329, zeta3 = 1.2020569031595942;
    assert_true(is_near(special_polygamma(0, 1), -euler, 1e-14));
    assert_true(is_near(special_polygamma(0, -0.5), 2 - euler - 2 * M_LN2, 1e-13));
    assert_true(is_near(special_polygamma(1, 1), M_PI * M_PI / 6, 1e-14));
    assert_true(is_near(special_polygamma(1, -0.5), M_PI * M_PI / 2 + 4, 1e-14));
    assert_true(is_near(special_polygamma(2, 1), -2 * zeta3, 1e-14));
    assert_true(is_near(special_polygamma(2, -0.5), 16 - 14 * zeta3, 1e-13));
}

TEST(complex_formulas_match_the_c_library) {
    static const struct {
        Primitive primitive;
        double complex (*exact)(double complex);
    } functions[] = {{PRIMITIVE_SQRT, csqrt},   {PRIMITIVE_EXP, cexp},     {PRIMITIVE_LOG, clog},
                     {PRIMITIVE_SIN, csin},     {PRIMITIVE_COS, ccos},     {PRIMITIVE_TAN, ctan},
                     {PRIMITIVE_ASIN, casin},   {PRIMITIVE_ACOS, cacos},   {PRIMITIVE_ATAN, catan},
                     {PRIMITIVE_SINH, csinh},   {PRIMITIVE_COSH, ccosh},   {PRIMITIVE_TANH, ctanh},
                     {PRIMITIVE_ASINH, casinh}, {PRIMITIVE_ACOSH, cacosh}, {PRIMITIVE_ATANH, catanh}};
    static const double parts[] = {-3, -0.7, -0.0, 0, 0.01, 0.4, 2.5};
    for (size_t n = 0; n < COUNT_OF(parts) * COUNT_OF(parts); n++) {
        double complex z = CMPLX(parts[n / COUNT_OF(parts)], parts[n % COUNT_OF(parts)]), w = CMPLX(0.5, -1.5), got;
        for (size_t k = 0; k < COUNT_OF(functions); k++) {
            cpu_compute_one(functions[k].primitive, DTYPE_COMPLEX128, &got, (const void *[]){&z});
            if (!is_near(got, functions[k].exact(z), 1e-14))
                fail_msg("function %zu at %g%+gi is %g%+gi", k, creal(z), cimag(z), creal(got), cimag(got));
        }
        cpu_compute_one(PRIMITIVE_DIVIDE, DTYPE_COMPLEX128, &got, (const void *[]){&z, &w});
        assert_true(is_near(got, z / w, 1e-14));
        cpu_compute_one(PRIMITIVE_POWER, DTYPE_COMPLEX128, &got, (const void *[]){&w, &z});
        assert_true(is_near(got, cpow(w, z), 1e-14));
    }
}

TEST(random_numbers_depend_only_on_their_place) {
    assert_memory_equal(philox(0, 0, 0).words, ((uint32_t[]){0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}), 16);
    enum { COUNT = 50001 };
    for (int kind = 0; kind < 5; kind++) {
        Dtype dtype = kind == 4 ? DTYPE_INT64 : kind % 2 ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
        RandomAttributes attributes = {
            7ull << 40 | 1, 3, kind == 4 ? DISTRIBUTION_BITS : 1 + kind / 2, dtype, {1, {COUNT}}};
        Sample output = sample_of(dtype, 1, (int64_t[]){COUNT}, DENSE);
        assert_true(try_task(PRIMITIVE_RANDOM, &attributes, &output, 0, NULL));
        double sum = 0, squares = 0;
        for (int n = 0, lanes = dtype == DTYPE_FLOAT32 ? 4 : 2; n < COUNT; n++) {
            RandomBlock block = philox(attributes.seed, attributes.draw, (uint64_t)(n / lanes));
            double wanted = kind == 0   ? random_uniform_float32(block, n % 4)
                            : kind == 1 ? random_uniform_float64(block, n % 2)
                            : kind == 2 ? random_normal_float32(block, n % 4)
                            : kind == 3 ? random_normal_float64(block, n % 2)
                                        : (double)(int64_t)random_bits(block, n % 2);
            assert_true(is_near(nth_real(&output, n), wanted, kind / 2 == 1 ? 16 * unit_roundoff(dtype) : 0));
            sum += wanted / COUNT;
            squares += wanted * wanted / COUNT;
        }
        assert_true(kind == 4 ||
                    (fabs(sum - (kind < 2) / 2.0) < 0.02 && fabs(squares - (kind < 2 ? 1 / 3.0 : 1)) < 0.02));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(every_loop_agrees_with_its_formula),
        DEVICE_TEST(large_arrays_are_tiled_and_threaded),
        DEVICE_TEST(every_cast_keeps_the_value),
        DEVICE_TEST(casts_round_once_and_wrap),
        DEVICE_TEST(elementary_functions_are_within_four_ulps),
        DEVICE_TEST(integer_formulas_handle_the_edges),
        DEVICE_TEST(real_formulas_match_known_values),
        DEVICE_TEST(complex_formulas_match_the_c_library),
        DEVICE_TEST(random_numbers_depend_only_on_their_place),
    };
    return run_on_each_set(tests, COUNT_OF(tests));
}
