/* The `_images` module: between samples and PNG or JPEG files, by libpng and TurboJPEG. See images.tc. */
#include "stdlib/python/native/loader.h"
#include "stdlib/tensor/array.h"

#include <png.h>
#include <setjmp.h>
#include <turbojpeg.h>

#define PNG_FUNCTIONS(X)                                                                                               \
    X(png_create_read_struct)                                                                                          \
    X(png_create_info_struct)                                                                                          \
    X(png_set_read_fn)                                                                                                 \
    X(png_set_keep_unknown_chunks)                                                                                     \
    X(png_read_info)                                                                                                   \
    X(png_get_IHDR)                                                                                                    \
    X(png_set_palette_to_rgb)                                                                                          \
    X(png_set_expand_gray_1_2_4_to_8)                                                                                  \
    X(png_set_swap)                                                                                                    \
    X(png_set_interlace_handling)                                                                                      \
    X(png_read_update_info)                                                                                            \
    X(png_get_channels)                                                                                                \
    X(png_read_row)                                                                                                    \
    X(png_destroy_read_struct)
#define JPEG_FUNCTIONS(X)                                                                                              \
    X(tjInitDecompress)                                                                                                \
    X(tjDecompressHeader3) X(tjDecompress2) X(tjInitCompress) X(tjCompress2) X(tjFree) X(tjGetErrorStr2) X(tjDestroy)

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

static bool is_array_class(VM *vm, const Type *type) {
    return type_inherits_spec(type, &array_type) || vm_fail(vm, TypeError, "expected a class of arrays");
}

/* NULL has raised. */
static Tensor *new_image(VM *vm, Dtype dtype, const Shape *shape, int64_t max_pixels, void **pixels) {
    if (shape->sizes[0] * shape->sizes[1] > max_pixels) {
        vm_raise(vm, ValueError, "the image has more than %lld pixels", (long long)max_pixels);
        return NULL;
    }
    Tensor *image = tensor_new(vm_runtime(vm), dtype, shape, pixels);
    if (!image)
        raise_runtime_error(vm);
    return image;
}

/* ---- PNG ---- */

static const char PNG_LIBRARY[] = "libpng16.so.16";

typedef struct PngReader {
    VM *vm;
    const Png *png;
    const char *next, *end;
    png_structp file;
    png_infop info;
    Tensor *image;
    jmp_buf on_error; /* libpng's handler of errors may not return. */
} PngReader;

/* A callback is given only libpng's handle, so the function that opens it is looked up again in the loaded library. */
static PngReader *reader_of(png_structp file) {
    __typeof__(png_get_error_ptr) *get_pointer = NULL;
    return library_load(NULL, PNG_LIBRARY, (const char *const[]){"png_get_error_ptr", NULL}, (void *)&get_pointer)
               ? get_pointer(file)
               : NULL;
}

__attribute__((noreturn)) static void fail_png(png_structp file, const char *message) {
    PngReader *reader = reader_of(file);
    vm_raise(reader->vm, ValueError, "the PNG file is damaged: %s", message);
    longjmp(reader->on_error, 1);
}

static void ignore_warning(png_structp file UNUSED, const char *message UNUSED) {}

static void read_bytes(png_structp file, png_bytep destination, size_t length) {
    PngReader *reader = reader_of(file);
    if (length > (size_t)(reader->end - reader->next))
        fail_png(file, "it is cut short");
    memcpy(destination, reader->next, length);
    reader->next += length;
}

static bool read_png(PngReader *reader, int64_t max_pixels) {
    const Png *png = reader->png;
    png_structp file = reader->file;
    png->png_set_read_fn(file, NULL, read_bytes);
    png->png_set_keep_unknown_chunks(file, PNG_HANDLE_CHUNK_NEVER, NULL, -1); /* Gamma, profiles and text. */
    png->png_read_info(file, reader->info);
    png_uint_32 width, height;
    int bits, color_type;
    png->png_get_IHDR(file, reader->info, &width, &height, &bits, &color_type, NULL, NULL, NULL);
    if (color_type == PNG_COLOR_TYPE_PALETTE)
        png->png_set_palette_to_rgb(file);
    else if (bits < 8)
        png->png_set_expand_gray_1_2_4_to_8(file);
    png->png_set_swap(file); /* 16-bit samples are stored with their high byte first. */
    int passes = png->png_set_interlace_handling(file);
    png->png_read_update_info(file, reader->info);

    Shape shape = {3, {height, width, png->png_get_channels(file, reader->info)}};
    Dtype dtype = bits == 16 ? DTYPE_UINT16 : DTYPE_UINT8;
    void *pixels;
    reader->image = new_image(reader->vm, dtype, &shape, max_pixels, &pixels);
    if (!reader->image)
        return false;
    size_t row_bytes = width * shape.sizes[2] * dtype_size(dtype);
    for (int pass = 0; pass < passes; pass++)
        for (size_t row = 0; row < height; row++)
            png->png_read_row(file, (png_bytep)pixels + row * row_bytes, NULL);
    return true;
}

/* Apart from its caller, whose variables the jump would leave undefined. */
__attribute__((noinline)) static bool try_png(PngReader *reader, int64_t max_pixels) {
    if (setjmp(reader->on_error))
        return false;
    reader->file = reader->png->png_create_read_struct(PNG_LIBPNG_VER_STRING, reader, fail_png, ignore_warning);
    reader->info = reader->file ? reader->png->png_create_info_struct(reader->file) : NULL;
    return reader->info ? read_png(reader, max_pixels) : vm_fail(reader->vm, MemoryError, "libpng could not start");
}

NATIVE(decode_png) {
    Png *png = &((Decoders *)((Module *)self.object)->state)->png;
    Type *type = (Type *)args[0].object;
    if (!is_array_class(vm, type) ||
        (!png->png_destroy_read_struct &&
         !library_load(vm, PNG_LIBRARY, (const char *const[]){PNG_FUNCTIONS(LIBRARY_NAME) NULL}, png)))
        return VALUE_EMPTY;
    const Bytes *data = as_bytes(args[1]);
    PngReader reader = {.vm = vm, .png = png, .next = data->bytes, .end = data->bytes + data->length};
    bool is_read = try_png(&reader, args[2].integer);
    png->png_destroy_read_struct(&reader.file, &reader.info, NULL);
    if (is_read)
        return array_wrap(vm, type, reader.image);
    tensor_release(vm_runtime(vm), reader.image);
    return VALUE_EMPTY;
}

/* ---- JPEG ---- */

enum { JPEG_MAX_SIDE = 65500 };

/* Whether the last fault was one that decoding went on from. `tjGetErrorCode` cannot tell: in version 2.1 it
 * also reports a warning for an error that follows one. These are the beginnings of libjpeg's warnings. */
static bool is_warning(const char *message) {
    static const char *const warnings[] = {
        "Corrupt JPEG data",        "Premature end", "Warning", "Invalid SOS parameters",
        "Inconsistent progression", "Unknown Adobe"};
    for (size_t i = 0; i < sizeof warnings / sizeof *warnings; i++)
        if (strncmp(message, warnings[i], strlen(warnings[i])) == 0)
            return true;
    return false;
}

static Tensor *read_jpeg(VM *vm, const Jpeg *jpeg, tjhandle decoder, const Bytes *data, int64_t max_pixels) {
    const unsigned char *bytes = (const unsigned char *)data->bytes;
    int width = 0, height = 0, subsampling, colorspace = TJCS_RGB;
    /* This also fails on a warning, and on subsampling that it has no name for. Either way it gives the size. */
    int status = jpeg->tjDecompressHeader3(decoder, bytes, data->length, &width, &height, &subsampling, &colorspace);
    if (width <= 0 || height <= 0) {
        vm_raise(vm, ValueError, "the JPEG file is damaged: %s",
                 status ? jpeg->tjGetErrorStr2(decoder) : "it holds no image");
        return NULL;
    }
    bool has_inks = colorspace == TJCS_CMYK || colorspace == TJCS_YCCK;
    int format = colorspace == TJCS_GRAY ? TJPF_GRAY : has_inks ? TJPF_CMYK : TJPF_RGB;
    void *pixels;
    Tensor *image = new_image(vm, DTYPE_UINT8, &(Shape){3, {height, width, tjPixelSize[format]}}, max_pixels, &pixels);
    if (!image)
        return NULL;
    status = jpeg->tjDecompress2(decoder, bytes, data->length, pixels, width, 0, height, format, TJFLAG_LIMITSCANS);
    const char *message = status ? jpeg->tjGetErrorStr2(decoder) : NULL;
    if (!message || is_warning(message))
        return image;
    tensor_release(vm_runtime(vm), image);
    vm_raise(vm, ValueError, "the JPEG file is damaged: %s", message);
    return NULL;
}

/* NULL has raised. */
static const Jpeg *load_jpeg(VM *vm, Value module) {
    Jpeg *jpeg = &((Decoders *)((Module *)module.object)->state)->jpeg;
    bool is_loaded = jpeg->tjDestroy || library_load(vm, "libturbojpeg.so.0",
                                                     (const char *const[]){JPEG_FUNCTIONS(LIBRARY_NAME) NULL}, jpeg);
    return is_loaded ? jpeg : NULL;
}

NATIVE(decode_jpeg) {
    Type *type = (Type *)args[0].object;
    const Jpeg *jpeg = is_array_class(vm, type) ? load_jpeg(vm, self) : NULL;
    if (!jpeg)
        return VALUE_EMPTY;
    tjhandle decoder = jpeg->tjInitDecompress();
    if (!decoder)
        return vm_raise(vm, MemoryError, "TurboJPEG could not start");
    Tensor *image = read_jpeg(vm, jpeg, decoder, as_bytes(args[1]), args[2].integer);
    jpeg->tjDestroy(decoder);
    return image ? array_wrap(vm, type, image) : VALUE_EMPTY;
}

NATIVE(encode_jpeg) {
    const Bytes *samples = as_bytes(args[0]);
    int64_t height = args[1].integer, width = args[2].integer;
    if (height < 1 || width < 1 || height > JPEG_MAX_SIDE || width > JPEG_MAX_SIDE)
        return vm_raise(vm, ValueError, "the sides of a JPEG image run from 1 to %d pixels", JPEG_MAX_SIDE);
    bool is_gray = samples->length == (size_t)(height * width);
    if (!is_gray && samples->length != (size_t)(3 * height * width))
        return vm_raise(vm, ValueError, "a JPEG image has one channel or three");
    const Jpeg *jpeg = load_jpeg(vm, self);
    tjhandle encoder = jpeg ? jpeg->tjInitCompress() : NULL;
    if (!encoder)
        return jpeg ? vm_raise(vm, MemoryError, "TurboJPEG could not start") : VALUE_EMPTY;
    unsigned char *file = NULL;
    unsigned long length = 0;
    int status = jpeg->tjCompress2(encoder, (const unsigned char *)samples->bytes, width, 0, height,
                                   is_gray ? TJPF_GRAY : TJPF_RGB, &file, &length, is_gray ? TJSAMP_GRAY : TJSAMP_420,
                                   args[3].integer, TJFLAG_ACCURATEDCT);
    Value result = status ? vm_raise(vm, ValueError, "cannot write a JPEG file: %s", jpeg->tjGetErrorStr2(encoder))
                          : bytes_new(vm, file, length);
    jpeg->tjFree(file);
    jpeg->tjDestroy(encoder);
    return result;
}

static bool initialize(VM *vm, Module *module) {
    return module_add(vm, module, "_tensor", vm_import(vm, "_tensor"));
}

const ModuleSpec images_module = {
    .name = "_images",
    .functions =
        (const NativeSpec[]){{"decode_png", decode_png, "cls: type, data: bytes, max_pixels: int"},
                             {"decode_jpeg", decode_jpeg, "cls: type, data: bytes, max_pixels: int"},
                             {"encode_jpeg", encode_jpeg, "samples: bytes, height: int, width: int, quality: int"},
                             {0}},
    .initialize = initialize,
    .state_size = sizeof(Decoders),
};
