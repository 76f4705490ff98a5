// Binding one module: finding and checking the stored tensors that make up a matrix or a vector.
#ifndef NIB_FORMATS_BINDING_H
#define NIB_FORMATS_BINDING_H

#include "formats/reader.h"

typedef struct nib_binding {
    const nib_checkpoint *checkpoint;
    const char *module;
    uint32_t planes; // how many experts it has, one after another; 0 if it has no axis for them
    // The first plane. It comes with its sizes, and keeps a name of NULL if there is nothing to find.
    nib_tensor tensor;
    uint64_t plane_bytes[NIB_ARRAYS];
    const nib_stored *factors; // one for each plane, or one for all; or NULL
    bool factors_divide;
} nib_binding;

// Takes a stored tensor as one of the binding's arrays.
void nib_bind_array(nib_binding *binding, size_t array, nib_stored *stored);

// Takes a tensor of floats as the binding's factors.
nib_status nib_bind_factors(nib_binding *binding, nib_stored *stored, bool divide, nib_error *err);

// The module's tensor with this suffix, which has to be there.
nib_status nib_need_stored(const nib_binding *binding, const char *suffix, nib_stored **stored, nib_error *err);

// Lets a tensor of the module go unused, if it is there.
void nib_ignore_stored(const nib_binding *binding, const char *suffix);

// Floats or ggml's blocks, or FP8 that has no scales but its factors. FP8's scales may be bound afterwards.
nib_status nib_bind_plain(nib_binding *binding, nib_stored *stored, nib_transposition transposition, nib_error *err);

// The tensor of one plane.
nib_status nib_bound_plane(const nib_binding *binding, uint32_t plane, nib_tensor *tensor, nib_error *err);

nib_type nib_float_type_of(nib_layout layout);

#endif
