/* The `_images` module: decoding with libpng and TurboJPEG, and resampling. It gives NumPy's arrays. */
#include "stdlib/python/native/loader.h"
#include "stdlib/tensor/array.h"

#include <png.h>
#include <turbojpeg.h>

#define PNG_FUNCTIONS(X) X(png_image_begin_read_from_memory) X(png_image_finish_read) X(png_image_free)
#define JPEG_FUNCTIONS(X) X(tjInitDecompress) X(tjDecompressHeader3) X(tjDecompress2) X(tjGetErrorStr2) X(tjDestroy)

typedef struct Png {
    PNG_FUNCTIONS(LIBRARY_MEMBER)
} Png;

typedef struct Jpeg {
    JPEG_FUNCTIONS(LIBRARY_MEMBER)
} Jpeg;

/* Each is loaded when a file of its kind is first seen. */
typedef struct Decoders {
    Png png;
    Jpeg jpeg;
} Decoders;

enum { MAX_PIXELS = 1 << 28 };

/* Lasts until the scope is left. */
static Tensor *new_image(Scope *scope, int64_t height, int64_t width, int64_t channels, void **pixels) {
    if (height * width > MAX_PIXELS) {
        vm_raise(scope->vm, RuntimeError, "Decode: the image has more than %d pixels", MAX_PIXELS);
        return NULL;
    }
    return temporary(scope->runtime,
                     tensor_new(scope->runtime, DTYPE_UINT8, &(Shape){3, {height, width, channels}}, pixels));
}

static Tensor *decode_png(Scope *scope, Png *png, const Bytes *data) {
    if (!png->png_image_free &&
        !library_load(scope->vm, "libpng16.so.16", (const char *const[]){PNG_FUNCTIONS(LIBRARY_NAME) NULL}, png))
        return NULL;
    png_image file = {.version = PNG_IMAGE_VERSION};
    Tensor *image = NULL;
    void *pixels;
    if (png->png_image_begin_read_from_memory(&file, data->bytes, data->length)) {
        file.format = PNG_FORMAT_RGBA;
        file.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
        image = new_image(scope, file.height, file.width, 4, &pixels);
    }
    if (image)
        png->png_image_finish_read(&file, NULL, pixels, 0, NULL);
    png->png_image_free(&file);
    if (!PNG_IMAGE_FAILED(file))
        return image;
    vm_raise(scope->vm, RuntimeError, "Decode: the PNG file is damaged: %s", file.message);
    return NULL;
}

static Tensor *decode_jpeg(Scope *scope, Jpeg *jpeg, const Bytes *data) {
    if (!jpeg->tjDestroy &&
        !library_load(scope->vm, "libturbojpeg.so.0", (const char *const[]){JPEG_FUNCTIONS(LIBRARY_NAME) NULL}, jpeg))
        return NULL;
    tjhandle decoder = jpeg->tjInitDecompress();
    const unsigned char *bytes = (const unsigned char *)data->bytes;
    int width = 0, height = 0, subsampling, colorspace;
    void *pixels;
    int status =
        decoder ? jpeg->tjDecompressHeader3(decoder, bytes, data->length, &width, &height, &subsampling, &colorspace)
                : -1;
    Tensor *image = status == 0 ? new_image(scope, height, width, 3, &pixels) : NULL;
    if (image)
        status =
            jpeg->tjDecompress2(decoder, bytes, data->length, pixels, width, 0, height, TJPF_RGB, TJFLAG_LIMITSCANS);
    if (status != 0)
        vm_raise(scope->vm, RuntimeError, "Decode: cannot read the JPEG file: %s", jpeg->tjGetErrorStr2(decoder));
    if (decoder)
        jpeg->tjDestroy(decoder);
    return status == 0 ? image : NULL;
}

/* Height, width, and red, green, blue and perhaps alpha. */
NATIVE(images_decode) {
    Decoders *decoders = (Decoders *)((Module *)self.object)->state;
    const Bytes *data = as_bytes(args[0]);
    bool is_png = strncmp(data->bytes, "\x89PNG", 4) == 0;
    if (!is_png && strncmp(data->bytes, "\xFF\xD8", 2) != 0)
        return vm_raise(vm, RuntimeError, "Decode: the data is neither a PNG file nor a JPEG file");
    Scope scope = scope_enter(vm, FLAVOUR_HOST);
    Tensor *image = is_png ? decode_png(&scope, &decoders->png, data) : decode_jpeg(&scope, &decoders->jpeg, data);
    return scope_result(&scope, tensor_retain(image));
}

/* Each of `count` new positions is a weighted sum of `taps` old ones, each of which is `inner` floats. */
typedef struct Filter {
    int64_t count, taps, inner;
    const int64_t *indices;
    const float *weights;
} Filter;

static void filter_line(const Filter *filter, const float *restrict old, float *restrict new) {
    const int64_t *index = filter->indices, inner = filter->inner;
    const float *weight = filter->weights;
    for (int64_t at = 0; at < filter->count; at++, new += inner, index += filter->taps, weight += filter->taps) {
        int64_t i = 0;
        for (; i + 4 <= inner; i += 4) {
            float __attribute__((vector_size(16))) sum = {0}, part;
            for (int64_t tap = 0; tap < filter->taps; tap++) {
                memcpy(&part, old + index[tap] * inner + i, sizeof part);
                sum += weight[tap] * part;
            }
            memcpy(new + i, &sum, sizeof sum);
        }
        for (; i < inner; i++) {
            float sum = 0;
            for (int64_t tap = 0; tap < filter->taps; tap++)
                sum += weight[tap] * old[index[tap] * inner + i];
            new[i] = sum;
        }
    }
}

/* The operand's elements in that dtype and in row-major order. They last until the scope is left. */
static const void *dense_elements(Scope *scope, Value operand, Dtype dtype, Shape *shape) {
    Tensor *given = scope_operand(scope, operand);
    Tensor *cast = given ? temporary(scope->runtime, tensor_cast(scope->runtime, given, dtype)) : NULL;
    void *elements;
    if (!cast || !temporary(scope->runtime, tensor_new(scope->runtime, dtype, &cast->shape, &elements)))
        return NULL;
    *shape = cast->shape;
    return tensor_read_into(scope->runtime, cast, elements) ? elements : NULL;
}

static Tensor *rounded_to_bytes(Runtime *runtime, const Shape *shape, const float *values) {
    void *elements;
    Tensor *result = tensor_new(runtime, DTYPE_UINT8, shape, &elements);
    for (int64_t i = 0, count = result ? shape_count(shape) : 0; i < count; i++) {
        float raised = values[i] > 0 ? values[i] + 0.5F : 0;
        ((uint8_t *)elements)[i] = (int)(raised < 255 ? raised : 255);
    }
    return result;
}

static Tensor *resample(Scope *scope, const Value *args) {
    Shape shape, indices_shape, weights_shape;
    const float *old = dense_elements(scope, args[0], DTYPE_FLOAT32, &shape);
    const int64_t *indices = old ? dense_elements(scope, args[2], DTYPE_INT64, &indices_shape) : NULL;
    const float *weights = indices ? dense_elements(scope, args[3], DTYPE_FLOAT32, &weights_shape) : NULL;
    if (!weights)
        return NULL;
    int64_t axis = args[1].integer, total = shape_count(&indices_shape);
    bool fits = axis >= 0 && axis < shape.rank && indices_shape.rank == 2 && total == shape_count(&weights_shape);
    for (int64_t i = 0; fits && i < total; i++)
        fits = indices[i] >= 0 && indices[i] < shape.sizes[axis];
    if (!fits || !total || !shape_count(&shape)) {
        vm_raise(scope->vm, ValueError, "Resize: the image is empty, or the filter does not fit it");
        return NULL;
    }
    Filter filter = {indices_shape.sizes[0], indices_shape.sizes[1], 1, indices, weights};
    for (int after = axis + 1; after < shape.rank; after++)
        filter.inner *= shape.sizes[after];
    int64_t line = shape.sizes[axis] * filter.inner, lines = shape_count(&shape) / line;
    shape.sizes[axis] = filter.count;
    void *new;
    Tensor *result = temporary(scope->runtime, tensor_new(scope->runtime, DTYPE_FLOAT32, &shape, &new));
    for (int64_t i = 0; result && i < lines; i++)
        filter_line(&filter, old + i * line, (float *)new + i *filter.count *filter.inner);
    return result && args[4].integer ? rounded_to_bytes(scope->runtime, &shape, new) : tensor_retain(result);
}

NATIVE(images_resample) {
    Scope scope = scope_enter(vm, FLAVOUR_HOST);
    return scope_result(&scope, resample(&scope, args));
}

static bool initialize(VM *vm, Module *module) {
    return module_add(vm, module, "_numpy", vm_import(vm, "numpy"));
}

const ModuleSpec images_module = {
    .name = "_images",
    .functions =
        (const NativeSpec[]){{"decode", images_decode, "data: bytes"},
                             {"resample", images_resample, "images, axis: int, indices, weights, to_bytes: bool"},
                             {0}},
    .initialize = initialize,
    .state_size = sizeof(Decoders),
};
