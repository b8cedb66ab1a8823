#include "stdlib/numpy/random/ziggurat.h"

#include <math.h>

/* Where each tail begins, if 256 layers are to end at the top. */
static const double NORMAL_TAIL = 3.6541528853610088, EXPONENTIAL_TAIL = 7.69711747013104972;

typedef double Curve(double);

static double normal_density(double x) {
    return exp(-0.5 * x * x);
}

static double normal_inverse(double height) {
    return sqrt(-2 * log(height));
}

static double exponential_density(double x) {
    return exp(-x);
}

static double exponential_inverse(double height) {
    return -log(height);
}

static void build(Ziggurat *ziggurat, Curve *density, Curve *inverse, double tail, double tail_area) {
    double area = tail * density(tail) + tail_area, width = tail;
    ziggurat->widths[0] = area / density(tail);
    ziggurat->heights[0] = 1;
    ziggurat->inner_shares[0] = tail / ziggurat->widths[0];
    for (int layer = ZIGGURAT_LAYERS - 1; layer > 0; layer--) {
        double above = layer > 1 ? inverse(area / width + density(width)) : 0;
        ziggurat->widths[layer] = width;
        ziggurat->heights[layer] = density(width);
        ziggurat->inner_shares[layer] = above / width;
        width = above;
    }
}

static double fraction(Pcg *pcg, bool is_single) {
    return is_single ? (pcg_word(pcg) >> 8) * 0x1p-24 : pcg_fraction(pcg);
}

static double height_within(const Ziggurat *ziggurat, unsigned layer, double share) {
    return (ziggurat->heights[layer - 1] - ziggurat->heights[layer]) * share + ziggurat->heights[layer];
}

static double normal_tail(Pcg *pcg, bool is_single) {
    for (;;) {
        double x = -log1p(-fraction(pcg, is_single)) / NORMAL_TAIL;
        double y = -log1p(-fraction(pcg, is_single));
        if (y + y > x * x)
            return NORMAL_TAIL + x;
    }
}

double ziggurat_normal(Ziggurat *ziggurat, Pcg *pcg, bool is_single) {
    if (ziggurat->heights[0] == 0)
        build(ziggurat, normal_density, normal_inverse, NORMAL_TAIL, sqrt(M_PI / 2) * erfc(NORMAL_TAIL * M_SQRT1_2));
    for (;;) {
        /* From the lowest: 8 bits for the layer, 1 for the sign, and then the place within the layer. */
        uint64_t bits = is_single ? pcg_word(pcg) : pcg_next(pcg), place = bits >> 9 & ((UINT64_C(1) << 52) - 1);
        unsigned layer = bits & 0xFF;
        double share = (double)place * (is_single ? 0x1p-23 : 0x1p-52);
        double x = share * ziggurat->widths[layer] * (bits >> 8 & 1 ? -1 : 1);
        if (share < ziggurat->inner_shares[layer])
            return x;
        if (layer == 0)
            return normal_tail(pcg, is_single) * (place >> 8 & 1 ? -1 : 1);
        if (height_within(ziggurat, layer, fraction(pcg, is_single)) < normal_density(x))
            return x;
    }
}

double ziggurat_exponential(Ziggurat *ziggurat, Pcg *pcg) {
    if (ziggurat->heights[0] == 0)
        build(ziggurat, exponential_density, exponential_inverse, EXPONENTIAL_TAIL, exp(-EXPONENTIAL_TAIL));
    for (;;) {
        uint64_t bits = pcg_next(pcg) >> 3;
        unsigned layer = bits & 0xFF;
        double share = (double)(bits >> 8) * 0x1p-53, x = share * ziggurat->widths[layer];
        if (share < ziggurat->inner_shares[layer])
            return x;
        if (layer == 0)
            return EXPONENTIAL_TAIL - log1p(-pcg_fraction(pcg));
        if (height_within(ziggurat, layer, pcg_fraction(pcg)) < exponential_density(x))
            return x;
    }
}
