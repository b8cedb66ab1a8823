/* The kernels of sliding windows. Each thread makes one output element by reading all that adds to it, so no two
 * threads meet, and sums have a fixed order. */
#pragma once

#include "cuda/kernels/combine.cuh"

struct Position {
    Index of[WINDOW_AXES];
};

/* Splits an offset in a plane, or in the window, by the sizes that `extent` picks. */
DEVICE Position position_in(const WindowArguments &a, Divider WindowAxis::*extent, Index offset) {
    Index middle = divide(&offset, a.axes[2].*extent);
    Index outer = divide(&middle, a.axes[1].*extent);
    return {{outer, middle, offset}};
}

/* Where a tap of the window at `feature_map` lies in the image, or -1. */
DEVICE Index image_position(const WindowAxis &axis, Index feature_map, Index tap) {
    Index image = feature_map * axis.stride.size - axis.padding + tap * axis.dilation;
    return image >= 0 && image < axis.image.size ? image : -1;
}

/* Which window has that tap at `image`, or -1. */
DEVICE Index feature_position(const WindowAxis &axis, Index image, Index tap) {
    Index rest = image + axis.padding - tap * axis.dilation;
    if (rest < 0)
        return -1;
    Index feature_map = divide(&rest, axis.stride);
    return rest == 0 && feature_map < axis.feature_map.size ? feature_map : -1;
}

/* Calls visit(offset, tap) for each tap that joins `from` to a place in the other plane: from a window to the image
 * elements that it covers, or in the ADJOINT direction from an image element to the windows that cover it. */
template <bool ADJOINT, typename Visit> DEVICE void for_each_tap(const WindowArguments &a, Index from, Visit visit) {
    const Position at = position_in(a, ADJOINT ? &WindowAxis::image : &WindowAxis::feature_map, from);
    auto reach = [&](int axis, Index tap) {
        return ADJOINT ? feature_position(a.axes[axis], at.of[axis], tap)
                       : image_position(a.axes[axis], at.of[axis], tap);
    };
    const Index height = ADJOINT ? a.axes[1].feature_map.size : a.axes[1].image.size;
    const Index width = ADJOINT ? a.axes[2].feature_map.size : a.axes[2].image.size;
    NO_UNROLL for (Index i = 0; i < a.axes[0].size.size; i++) {
        const Index z = reach(0, i);
        NO_UNROLL for (Index j = 0; z >= 0 && j < a.axes[1].size.size; j++) {
            const Index y = reach(1, j);
            NO_UNROLL for (Index k = 0; y >= 0 && k < a.axes[2].size.size; k++) {
                const Index x = reach(2, k);
                if (x >= 0)
                    visit((z * height + y) * width + x, (i * a.axes[1].size.size + j) * a.axes[2].size.size + k);
            }
        }
    }
}

/* An element of the output: its place in its own plane, and where the input's matching plane lies. */
struct PlanePoint {
    Index offset, first, step;
    __device__ __forceinline__ Index input_at(Index input_offset) const {
        return first + input_offset * step;
    }
};

DEVICE PlanePoint plane_point(const WindowArguments &a, Index item, const Divider &own_plane, Index input_plane) {
    Index offset = divide(&item, a.channels);
    const Index outer = divide(&offset, own_plane);
    return {offset, outer * input_plane * a.channels.size + item, a.channels.size};
}

/* With no source, it gives the offset of each pick in its plane, or -1. */
template <typename T, typename Source> DEVICE void window_pick(const WindowArguments &a) {
    FOR_EACH(item, a.count) {
        const PlanePoint window = plane_point(a, item, a.feature_plane, a.image_plane.size);
        Index pick = -1;
        Wide<T> best = 0;
        for_each_tap<false>(a, window.offset, [&](Index offset, Index) {
            Wide<T> value = widen(((const T *)a.input)[window.input_at(offset)]);
            if (pick < 0 || value > best || (value != value && best == best)) {
                best = value;
                pick = offset;
            }
        });
        if (a.source)
            ((Source *)a.output)[item] = pick < 0 ? Source() : ((const Source *)a.source)[window.input_at(pick)];
        else
            ((int64_t *)a.output)[item] = pick;
    }
}

template <typename T> DEVICE void window_sum(const WindowArguments &a) {
    FOR_EACH(item, a.count) {
        const PlanePoint window = plane_point(a, item, a.feature_plane, a.image_plane.size);
        Wide<T> sum = {};
        for_each_tap<false>(a, window.offset, [&](Index offset, Index) {
            sum = Add::apply(sum, widen(((const T *)a.input)[window.input_at(offset)]));
        });
        ((T *)a.output)[item] = narrow<T>(sum);
    }
}

/* Sums the windows that cover each image element; with picks as the source, only those that picked it.
 * With a `row_stride`, the input has a feature map for each tap, which makes this the adjoint of `unfold`. */
template <typename T> DEVICE void window_spread(const WindowArguments &a) {
    const int64_t *picks = (const int64_t *)a.source;
    FOR_EACH(item, a.count) {
        const PlanePoint element =
            plane_point(a, item, a.image_plane, a.feature_plane.size * (a.row_stride ? (Index)a.taps.size : 1));
        Wide<T> sum = {};
        for_each_tap<true>(a, element.offset, [&](Index window, Index tap) {
            if (!picks || picks[element.input_at(window)] == element.offset)
                sum = Add::apply(sum, widen(((const T *)a.input)[element.input_at(tap * a.row_stride + window)]));
        });
        ((T *)a.output)[item] = narrow<T>(sum);
    }
}

/* im2col: gives each sample a row for each channel and tap, which holds what that tap sees in every window. */
template <typename T> DEVICE void unfold(const WindowArguments &a) {
    FOR_EACH(item, a.count) {
        Index window = item, tap = divide(&window, a.feature_plane), row = tap;
        const Index sample = divide(&row, a.rows), plane = divide(&tap, a.taps);
        const Position feature_map = position_in(a, &WindowAxis::feature_map, window),
                       taps = position_in(a, &WindowAxis::size, tap);
        Index offset = plane;
        bool inside = true;
        UNROLL for (int axis = 0; axis < WINDOW_AXES; axis++) {
            Index position = image_position(a.axes[axis], feature_map.of[axis], taps.of[axis]);
            offset = offset * a.axes[axis].image.size + position;
            inside = inside && position >= 0;
        }
        ((T *)a.output)[sample * a.sample_stride + row * a.row_stride + window] =
            inside ? ((const T *)a.input)[offset] : T();
    }
}
