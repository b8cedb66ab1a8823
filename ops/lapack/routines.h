/* The Fortran routines that the plug-in calls. Each text argument has its length passed at the end. */
#pragma once

#include <stddef.h>

typedef const char *Letter;
typedef const int *Size;

/* Those that take the same arguments for real and for complex matrices. */
typedef void Getrf(Size m, Size n, void *a, Size lda, int *pivots, int *info);
typedef void Laswp(Size n, void *a, Size lda, Size first, Size last, const int *pivots, Size step);
typedef void Potrf(Letter triangle, Size n, void *a, Size lda, int *info, size_t);
typedef void Geqrf(Size m, Size n, void *a, Size lda, void *tau, void *work, Size lwork, int *info);
typedef void Orgqr(Size m, Size n, Size k, void *a, Size lda, const void *tau, void *work, Size lwork, int *info);
typedef void Trsm(Letter side, Letter triangle, Letter transpose, Letter diagonal, Size m, Size n, const void *alpha,
                  const void *a, Size lda, void *b, Size ldb);
typedef void Gemm(Letter transpose_a, Letter transpose_b, Size m, Size n, Size k, const void *alpha, const void *a,
                  Size lda, const void *b, Size ldb, const void *beta, void *c, Size ldc);
typedef void Syrk(Letter triangle, Letter transpose, Size n, Size k, const double *alpha, const void *a, Size lda,
                  const double *beta, void *c, Size ldc);

Getrf dgetrf_, zgetrf_;
Laswp dlaswp_, zlaswp_;
Potrf dpotrf_, zpotrf_;
Geqrf dgeqrf_, zgeqrf_;
Orgqr dorgqr_, zungqr_;
Trsm dtrsm_, ztrsm_;
Gemm dgemm_, zgemm_;
Syrk dsyrk_, zherk_;

void dlarfg_(Size n, double *head, double *tail, Size step, double *tau);
void dlasv2_(const double *f, const double *g, const double *h, double *least, double *largest, double *right_sine,
             double *right_cosine, double *left_sine, double *left_cosine);

void dsyevd_(Letter job, Letter triangle, Size n, void *a, Size lda, double *values, void *work, Size lwork, int *iwork,
             Size liwork, int *info, size_t, size_t);
void zheevd_(Letter job, Letter triangle, Size n, void *a, Size lda, double *values, void *work, Size lwork,
             double *rwork, Size lrwork, int *iwork, Size liwork, int *info, size_t, size_t);

void dgeev_(Letter left_job, Letter right_job, Size n, void *a, Size lda, double *real, double *imaginary, void *left,
            Size ldl, void *right, Size ldr, void *work, Size lwork, int *info, size_t, size_t);
void zgeev_(Letter left_job, Letter right_job, Size n, void *a, Size lda, void *values, void *left, Size ldl,
            void *right, Size ldr, void *work, Size lwork, double *rwork, int *info, size_t, size_t);

void dgesdd_(Letter job, Size m, Size n, void *a, Size lda, double *values, void *u, Size ldu, void *vh, Size ldvh,
             void *work, Size lwork, int *iwork, int *info, size_t);
void zgesdd_(Letter job, Size m, Size n, void *a, Size lda, double *values, void *u, Size ldu, void *vh, Size ldvh,
             void *work, Size lwork, double *rwork, int *iwork, int *info, size_t);

void dgelsd_(Size m, Size n, Size sides, void *a, Size lda, void *b, Size ldb, double *values, const double *cutoff,
             int *rank, void *work, Size lwork, int *iwork, int *info);
void zgelsd_(Size m, Size n, Size sides, void *a, Size lda, void *b, Size ldb, double *values, const double *cutoff,
             int *rank, void *work, Size lwork, double *rwork, int *iwork, int *info);
