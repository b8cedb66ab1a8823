/* What cuFFT leaves to its caller: scaling, and the conjugate by which a real transform goes the other way. */
#pragma once

#include "cuda/kernels/prelude.cuh"

/* Adding 0 turns the -0 that a conjugation leaves into 0. */
template <typename T> DEVICE void scale_spectrum(const SpectrumArguments &a) {
    FOR_EACH(item, a.count) {
        Index place = item;
        divide(&place, a.line);
        const T point = ((const T *)a.input)[item];
        using Part = decltype(T().real);
        const bool is_real = place == a.real_points[0] || place == a.real_points[1];
        ((T *)a.output)[item] = {point.real * (Part)a.real_factor,
                                 is_real ? 0 : point.imaginary * (Part)a.imaginary_factor + 0};
    }
}
