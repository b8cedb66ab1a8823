/* A driver for planning. Even with no device, cuDNN loads each kernel that it compiles, and drops the plan if that
 * fails. The build adds the driver's other functions, which only have to exist. */
#pragma GCC visibility push(default)
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

int cuLibraryLoadData(void **library) {
    *library = library;
    return 0;
}

int cuLibraryGetKernel(void **kernel) {
    *kernel = kernel;
    return 0;
}
