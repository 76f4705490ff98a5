// Opening a model, at once or a piece at a time.
#include "model/loading.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/error.h"
#include "model/layout.h"
#include "model/quant.h"
#include "nibble/kernels.h"

struct nib_loading {
    nib_checkpoint *checkpoint;
    nib_model *model; // NULL once it has been handed over
    nib_uploads uploads;
    nib_uploader *uploader;
    nib_error failure;
};

static nib_status start(nib_loading *l, nib_gpu *gpu, const char *path, const nib_model_options *options,
                        nib_error *err) {
    nib_model_options in_force;
    NIB_TRY(nib_open_with_options(path, options, &l->checkpoint, &in_force, err));
    NIB_TRY(nib_model_lay_out(gpu, l->checkpoint, &in_force, &l->model, &l->uploads, err));
    return nib_uploader_create(gpu, &l->uploads, &l->uploader, err);
}

nib_status nib_loading_start(nib_gpu *gpu, const char *path, const nib_model_options *options, nib_loading **loading,
                             nib_error *err) {
    *loading = NIB_NEW(nib_loading, 1);
    nib_status status = *loading ? start(*loading, gpu, path, options, err) : nib_out_of_memory(err);
    if (status) {
        nib_loading_destroy(*loading);
        *loading = NULL;
    }
    return status;
}

static nib_status take_turn(nib_loading *l, bool block, bool *finished, nib_error *err) {
    bool is_verified = true;
    NIB_TRY(nib_gpu_verify(l->model->gpu, block ? NULL : &is_verified, err));
    if (!is_verified)
        return NIB_OK;
    NIB_TRY(nib_gpu_verify_matrices(l->model->gpu, err));
    return nib_uploader_advance(l->uploader, block, finished, err);
}

static nib_status advance(nib_loading *l, bool block, float *share, nib_model **model, nib_error *err) {
    bool finished = false;
    *model = NULL;
    if (!l->model)
        return nib_fail(err, NIB_BAD_ARGUMENT, "this nib_loading has handed over its model");
    if (!l->failure.status)
        take_turn(l, block, &finished, &l->failure);
    if (share)
        *share = nib_uploader_share(l->uploader);
    if (l->failure.status && err)
        *err = l->failure;
    if (finished) {
        *model = l->model;
        l->model = NULL;
        if ((*model)->per_layer_table) {
            (*model)->checkpoint = l->checkpoint;
            l->checkpoint = NULL;
        }
    }
    return l->failure.status;
}

nib_status nib_loading_poll(nib_loading *loading, float *share, nib_model **model, nib_error *err) {
    return advance(loading, false, share, model, err);
}

void nib_loading_destroy(nib_loading *loading) {
    if (!loading)
        return;
    nib_uploader_destroy(loading->uploader);
    nib_uploads_free(&loading->uploads);
    nib_model_close(loading->model);
    nib_checkpoint_close(loading->checkpoint);
    free(loading);
}

nib_status nib_model_open(nib_gpu *gpu, const char *path, const nib_model_options *options, nib_model **model,
                          nib_error *err) {
    nib_loading *loading;
    *model = NULL;
    nib_status status = nib_loading_start(gpu, path, options, &loading, err);
    while (!status && !*model)
        status = advance(loading, true, NULL, model, err);
    nib_loading_destroy(loading);
    return status;
}

nib_status nib_model_open_dry(nib_gpu *gpu, const char *path, const nib_model_options *options, nib_model **model,
                              uint64_t *loading_bytes, nib_error *err) {
    nib_model_options in_force;
    nib_checkpoint *checkpoint;
    nib_uploads uploads = {0};
    *model = NULL;
    NIB_TRY(nib_open_with_options(path, options, &checkpoint, &in_force, err));
    nib_status status = nib_model_lay_out_dry(gpu, checkpoint, &in_force, model, &uploads, err);
    *loading_bytes = gpu && !status ? nib_uploads_measure(gpu, &uploads).largest_piece : 0;
    nib_uploads_free(&uploads);
    nib_checkpoint_close(checkpoint);
    if (status) {
        nib_model_close(*model);
        *model = NULL;
    }
    return status;
}
