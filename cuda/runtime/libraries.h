/* NVIDIA's libraries, loaded at run time, so that the plug-in links against none of them.
 * Each function is named as the programming guides name it, and the headers' macros turn that into the current
 * version, both as a field and as a symbol: cuMemAlloc is cuMemAlloc_v2. */
#pragma once

#include "lang/base/error.h"
#include "ops/device/collective.h"

#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>

/* The first release that has every function below. */
enum { OLDEST_CUDA = 12030 };

#define DRIVER_FUNCTIONS(X)                                                                                            \
    X(cuInit)                                                                                                          \
    X(cuGetErrorName)                                                                                                  \
    X(cuGetErrorString)                                                                                                \
    X(cuDeviceGetCount)                                                                                                \
    X(cuDeviceGet)                                                                                                     \
    X(cuDeviceGetAttribute)                                                                                            \
    X(cuDeviceTotalMem)                                                                                                \
    X(cuDevicePrimaryCtxRetain)                                                                                        \
    X(cuDevicePrimaryCtxRelease)                                                                                       \
    X(cuCtxPushCurrent)                                                                                                \
    X(cuCtxPopCurrent)                                                                                                 \
    X(cuStreamCreate)                                                                                                  \
    X(cuStreamDestroy)                                                                                                 \
    X(cuStreamSynchronize)                                                                                             \
    X(cuEventCreate)                                                                                                   \
    X(cuEventDestroy)                                                                                                  \
    X(cuEventRecord)                                                                                                   \
    X(cuEventSynchronize)                                                                                              \
    X(cuMemAlloc)                                                                                                      \
    X(cuMemFree)                                                                                                       \
    X(cuMemGetAddressRange)                                                                                            \
    X(cuMemAllocHost)                                                                                                  \
    X(cuMemFreeHost)                                                                                                   \
    X(cuMemcpyHtoDAsync)                                                                                               \
    X(cuMemcpyDtoHAsync)                                                                                               \
    X(cuMemsetD8Async)                                                                                                 \
    X(cuModuleLoadData)                                                                                                \
    X(cuModuleUnload)                                                                                                  \
    X(cuModuleGetFunction)                                                                                             \
    X(cuLaunchKernel)                                                                                                  \
    X(cuThreadExchangeStreamCaptureMode)                                                                               \
    X(cuStreamBeginCapture)                                                                                            \
    X(cuStreamGetCaptureInfo_v3)                                                                                       \
    X(cuStreamEndCapture)                                                                                              \
    X(cuGraphInstantiate)                                                                                              \
    X(cuGraphExecKernelNodeSetParams)                                                                                  \
    X(cuGraphLaunch)                                                                                                   \
    X(cuGraphExecDestroy)                                                                                              \
    X(cuGraphDestroy)

#define NVRTC_FUNCTIONS(X)                                                                                             \
    X(nvrtcVersion)                                                                                                    \
    X(nvrtcGetErrorString)                                                                                             \
    X(nvrtcCreateProgram)                                                                                              \
    X(nvrtcDestroyProgram)                                                                                             \
    X(nvrtcCompileProgram)                                                                                             \
    X(nvrtcGetProgramLogSize)                                                                                          \
    X(nvrtcGetProgramLog)                                                                                              \
    X(nvrtcGetCUBINSize)                                                                                               \
    X(nvrtcGetCUBIN)

/* The _internal functions are what the header's inline Init functions call: they fill descriptors on the stack. */
#define BLAS_FUNCTIONS(X)                                                                                              \
    X(cublasLtCreate)                                                                                                  \
    X(cublasLtDestroy)                                                                                                 \
    X(cublasLtGetStatusName)                                                                                           \
    X(cublasLtMatmulDescInit_internal)                                                                                 \
    X(cublasLtMatmulDescSetAttribute)                                                                                  \
    X(cublasLtMatrixLayoutInit_internal)                                                                               \
    X(cublasLtMatrixLayoutSetAttribute)                                                                                \
    X(cublasLtMatmulPreferenceInit_internal)                                                                           \
    X(cublasLtMatmulPreferenceSetAttribute)                                                                            \
    X(cublasLtMatmulAlgoGetHeuristic)                                                                                  \
    X(cublasLtMatmul)

#define FUNCTION_FIELD(name) __typeof__(name) *(name);

typedef struct Driver {
    int version; /* 1000 * major + 10 * minor. */
    DRIVER_FUNCTIONS(FUNCTION_FIELD)
} Driver;

typedef struct Nvrtc {
    int major, minor;
    NVRTC_FUNCTIONS(FUNCTION_FIELD)
} Nvrtc;

typedef struct BlasLibrary {
    BLAS_FUNCTIONS(FUNCTION_FIELD)
} BlasLibrary;

/* NCCL is no part of the toolkit, so its header is not asked for. Every enum is an int, and a status of 0 is success.
 */
typedef struct Communicator Communicator;

#define NCCL_FUNCTIONS(X)                                                                                              \
    X(const char *, ncclGetErrorString, int status)                                                                    \
    X(const char *, ncclGetLastError, Communicator *)                                                                  \
    X(int, ncclGetUniqueId, JoinToken *)                                                                               \
    X(int, ncclCommInitRank, Communicator **, int size, JoinToken, int rank)                                           \
    X(int, ncclAllReduce, const void *, void *, size_t, int type, int operation, Communicator *, CUstream)             \
    X(int, ncclAllGather, const void *, void *, size_t, int type, Communicator *, CUstream)                            \
    X(int, ncclReduceScatter, const void *, void *, size_t, int type, int operation, Communicator *, CUstream)         \
    X(int, ncclBroadcast, const void *, void *, size_t, int type, int root, Communicator *, CUstream)

typedef struct Nccl {
#define X(Result, name, ...) Result (*(name))(__VA_ARGS__);
    NCCL_FUNCTIONS(X)
#undef X
} Nccl;

/* Nor is cuDNN, and the same holds. Handles and descriptors are pointers. */
#define CUDNN_FUNCTIONS(X)                                                                                             \
    X(size_t, cudnnGetVersion, void)                                                                                   \
    X(size_t, cudnnGetCudartVersion, void)                                                                             \
    X(const char *, cudnnGetErrorString, int status)                                                                   \
    X(int, cudnnCreate, void **handle)                                                                                 \
    X(int, cudnnDestroy, void *handle)                                                                                 \
    X(int, cudnnSetStream, void *handle, CUstream)                                                                     \
    X(int, cudnnBackendCreateDescriptor, int kind, void **descriptor)                                                  \
    X(int, cudnnBackendDestroyDescriptor, void *descriptor)                                                            \
    X(int, cudnnBackendSetAttribute, void *descriptor, int name, int type, int64_t count, const void *values)          \
    X(int, cudnnBackendGetAttribute, void *descriptor, int name, int type, int64_t room, int64_t *count, void *values) \
    X(int, cudnnBackendFinalize, void *descriptor)                                                                     \
    X(int, cudnnBackendExecute, void *handle, void *plan, void *variant_pack)

typedef struct CudnnLibrary {
#define X(Result, name, ...) Result (*(name))(__VA_ARGS__);
    CUDNN_FUNCTIONS(X)
#undef X
} CudnnLibrary;

/* cuFFT and cuSOLVER are optional parts of the toolkit. A plan is an int, and the arrays are on the device. */
#define CUFFT_FUNCTIONS(X)                                                                                             \
    X(int, cufftCreate, int *plan)                                                                                     \
    X(int, cufftDestroy, int plan)                                                                                     \
    X(int, cufftSetAutoAllocation, int plan, int allocates)                                                            \
    X(int, cufftMakePlanMany64, int plan, int rank, long long *sizes, long long *, long long, long long, long long *,  \
      long long, long long, int type, long long batch, size_t *workspace)                                              \
    X(int, cufftSetStream, int plan, CUstream)                                                                         \
    X(int, cufftSetWorkArea, int plan, void *)                                                                         \
    X(int, cufftExecC2C, int plan, void *input, void *output, int direction)                                           \
    X(int, cufftExecZ2Z, int plan, void *input, void *output, int direction)                                           \
    X(int, cufftExecR2C, int plan, void *input, void *output)                                                          \
    X(int, cufftExecD2Z, int plan, void *input, void *output)                                                          \
    X(int, cufftExecC2R, int plan, void *input, void *output)                                                          \
    X(int, cufftExecZ2D, int plan, void *input, void *output)

#define CUSOLVER_FUNCTIONS(X)                                                                                          \
    X(int, cusolverDnCreate, void **handle)                                                                            \
    X(int, cusolverDnDestroy, void *handle)                                                                            \
    X(int, cusolverDnSetStream, void *handle, CUstream)                                                                \
    X(int, cusolverDnDpotrf_bufferSize, void *handle, int triangle, int n, double *a, int lda, int *size)              \
    X(int, cusolverDnDpotrf, void *handle, int triangle, int n, double *a, int lda, double *work, int size, int *info) \
    X(int, cusolverDnDgetrf_bufferSize, void *handle, int m, int n, double *a, int lda, int *size)                     \
    X(int, cusolverDnDgetrf, void *handle, int m, int n, double *a, int lda, double *work, int *pivots, int *info)     \
    X(int, cusolverDnDgetrs, void *handle, int transposed, int n, int sides, const double *a, int lda,                 \
      const int *pivots, double *b, int ldb, int *info)                                                                \
    X(int, cusolverDnDgeqrf_bufferSize, void *handle, int m, int n, double *a, int lda, int *size)                     \
    X(int, cusolverDnDgeqrf, void *handle, int m, int n, double *a, int lda, double *tau, double *work, int size,      \
      int *info)                                                                                                       \
    X(int, cusolverDnDorgqr_bufferSize, void *handle, int m, int n, int k, const double *a, int lda,                   \
      const double *tau, int *size)                                                                                    \
    X(int, cusolverDnDorgqr, void *handle, int m, int n, int k, double *a, int lda, const double *tau, double *work,   \
      int size, int *info)                                                                                             \
    X(int, cusolverDnDsyevd_bufferSize, void *handle, int vectors, int triangle, int n, const double *a, int lda,      \
      const double *w, int *size)                                                                                      \
    X(int, cusolverDnDsyevd, void *handle, int vectors, int triangle, int n, double *a, int lda, double *w,            \
      double *work, int size, int *info)                                                                               \
    X(int, cusolverDnDgesvd_bufferSize, void *handle, int m, int n, int *size)                                         \
    X(int, cusolverDnDgesvd, void *handle, signed char jobu, signed char jobvt, int m, int n, double *a, int lda,      \
      double *s, double *u, int ldu, double *vt, int ldvt, double *work, int size, double *rwork, int *info)

#define DECLARED_FIELD(Result, name, ...) Result (*(name))(__VA_ARGS__);

typedef struct FftLibrary {
    CUFFT_FUNCTIONS(DECLARED_FIELD)
} FftLibrary;

typedef struct SolverLibrary {
    CUSOLVER_FUNCTIONS(DECLARED_FIELD)
} SolverLibrary;

/* A failure's message says what to install. The toolkit's libraries are the newest up to `toolkit_version`.
 * No library is ever unloaded, since they leave threads and exit handlers behind. */
bool driver_load(Driver *driver, Error *error);
bool nvrtc_load(Nvrtc *nvrtc, int toolkit_version, Error *error);
bool blas_load(BlasLibrary *blas, int toolkit_version, Error *error);
bool nccl_load(Nccl *nccl, Error *error);

/* These are optional, so there is no error. */
bool fft_load(FftLibrary *fft, const Nvrtc *nvrtc);
bool solver_load(SolverLibrary *solver, const Nvrtc *nvrtc);
bool cudnn_load(CudnnLibrary *cudnn);
