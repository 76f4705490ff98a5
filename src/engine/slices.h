// Running a context in slices of the caller's frames. Each part of a dispatch is timed, so later slices know its cost.
#ifndef NIB_ENGINE_SLICES_H
#define NIB_ENGINE_SLICES_H

#include "engine/context.h"

nib_status nib_slicer_create(nib_context *context, nib_error *err);
void nib_slicer_destroy(struct nib_slicer *slicer);

#endif
