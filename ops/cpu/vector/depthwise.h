/* Convolutions in which each channel meets only its own filter, a vector of channels at a time. */
#pragma once

#include "ops/cpu/vector/kernels.h"
#include "ops/cpu/vector/vector.h"

INLINE void convolve_vector(Primitive primitive, const Depthwise *job, int64_t position, int64_t channel,
                            int64_t count) {
    Real *window = (Real *)job->image + job->window_offsets[position] + channel;
    Real *result = (Real *)job->feature_map + position * job->channels + channel,
         *weight = (Real *)job->weight + channel;
    Vector value = primitive != PRIMITIVE_CONVOLVE ? load_some(result, count)
                   : job->bias                     ? load_some((const Real *)job->bias + channel, count)
                                                   : splat(0);
    for (int64_t tap = 0; tap < job->taps; tap++, weight += job->channels) {
        Real *pixel = window + job->tap_offsets[tap];
        if (primitive == PRIMITIVE_CONVOLVE)
            value += load_some(pixel, count) * load_some(weight, count);
        else if (primitive == PRIMITIVE_CONVOLVE_TRANSPOSED)
            store_some(pixel, load_some(pixel, count) + value * load_some(weight, count), count);
        else
            store_some(weight, load_some(weight, count) + value * load_some(pixel, count), count);
    }
    if (primitive == PRIMITIVE_CONVOLVE)
        store_some(result, value, count);
}

INLINE void convolve_positions(Primitive primitive, const Depthwise *shared) {
    const Depthwise job = *shared;
    Pacer pacer = pacer_of(job.cpu);
    for (int64_t position = 0; position < job.positions && pacer_allows(&pacer, job.taps * job.channels); position++) {
        int64_t channel = 0;
        for (; channel + LANES <= job.channels; channel += LANES)
            convolve_vector(primitive, &job, position, channel, LANES);
        if (channel < job.channels)
            convolve_vector(primitive, &job, position, channel, job.channels - channel);
    }
}

static void convolve_channels(Primitive primitive, const Depthwise *job) {
    if (primitive == PRIMITIVE_CONVOLVE)
        convolve_positions(PRIMITIVE_CONVOLVE, job);
    else if (primitive == PRIMITIVE_CONVOLVE_TRANSPOSED)
        convolve_positions(PRIMITIVE_CONVOLVE_TRANSPOSED, job);
    else
        convolve_positions(PRIMITIVE_CONVOLVE_WEIGHT, job);
}
