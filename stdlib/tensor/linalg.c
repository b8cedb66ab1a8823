/* Factorizations, linear systems and the Fourier transform. */
#include "stdlib/tensor/bindings.h"

/* Runs the primitive that is the native's variant, on the leading arguments. */
static Value run_on_matrices(VM *vm, const Value *args, MatrixAttributes options) {
    Primitive primitive = (Primitive)vm->variant;
    int count = primitive_arity(primitive), result_count = primitive_result_count(primitive);
    Scope scope = scope_enter(vm, flavour_of(args, (size_t)count));
    Tensor *inputs[MAX_INPUTS], *results[MAX_RESULTS];
    bool done = true;
    for (int i = 0; done && i < count; i++)
        done = (inputs[i] = i == 2 ? scope_operand_as(&scope, args[i], DTYPE_FLOAT64) : scope_operand(&scope, args[i]));
    done = done && tensor_matrix_primitive(scope.runtime, primitive, inputs, &options, results);
    if (result_count == 1)
        return scope_result(&scope, done ? results[0] : NULL);
    return scope_results(&scope, done, result_count, results);
}

NATIVE(without_options) {
    return run_on_matrices(vm, args, (MatrixAttributes){0});
}

NATIVE(lu) {
    return run_on_matrices(vm, args, (MatrixAttributes){.zero_pivot = args[1].number});
}

NATIVE(qr) {
    return run_on_matrices(vm, args, (MatrixAttributes){.packed = args[1].integer});
}

NATIVE(solve_triangular) {
    return run_on_matrices(vm, args, (MatrixAttributes){.lower = args[2].integer, .unit_diagonal = args[3].integer});
}

NATIVE(eigenpairs) {
    return run_on_matrices(vm, args, (MatrixAttributes){.vectors = args[1].integer});
}

NATIVE(svd) {
    return run_on_matrices(vm, args, (MatrixAttributes){.vectors = args[1].integer, .complete = args[2].integer});
}

NATIVE(fft) {
    FftAttributes options = {
        .length = args[1].integer, .inverse = args[2].integer, .scale = args[3].number, .form = (FftForm)vm->variant};
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    return scope_result(&scope, tensor_fft(scope.runtime, scope_operand(&scope, args[0]), &options));
}

#define FFT_PARAMETERS "x, length: int, inverse: bool, scale: float"

const NativeSpec linalg_functions[] = {
    {"lu", lu, "a, zero_pivot: float = 0.0", NATIVE_PLAIN, PRIMITIVE_LU},
    {"cholesky", without_options, "a", NATIVE_PLAIN, PRIMITIVE_CHOLESKY},
    {"qr", qr, "a, packed: bool = False", NATIVE_PLAIN, PRIMITIVE_QR},
    {"solve", without_options, "a, b", NATIVE_PLAIN, PRIMITIVE_SOLVE},
    {"solve_triangular", solve_triangular, "a, b, lower: bool, unit_diagonal: bool = False", NATIVE_PLAIN,
     PRIMITIVE_SOLVE_TRIANGULAR},
    {"least_squares", without_options, "a, b, cutoff", NATIVE_PLAIN, PRIMITIVE_LEAST_SQUARES},
    {"eigh", eigenpairs, "a, vectors: bool = True", NATIVE_PLAIN, PRIMITIVE_EIGH},
    {"eig", eigenpairs, "a, vectors: bool = True", NATIVE_PLAIN, PRIMITIVE_EIG},
    {"svd", svd, "a, vectors: bool = True, complete: bool = False", NATIVE_PLAIN, PRIMITIVE_SVD},
    {"fft", fft, FFT_PARAMETERS, NATIVE_PLAIN, FFT_COMPLEX},
    {"fft_from_real", fft, FFT_PARAMETERS, NATIVE_PLAIN, FFT_FROM_REAL},
    {"fft_to_real", fft, FFT_PARAMETERS, NATIVE_PLAIN, FFT_TO_REAL},
    {0},
};
