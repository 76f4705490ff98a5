// A context's GPU memory. One piece of code counts it and allocates it, so an estimate is what a context really takes.
#ifndef NIB_ENGINE_MEMORY_H
#define NIB_ENGINE_MEMORY_H

#include "engine/context.h"

// Checks a caller's options, which may be NULL, and fills in the defaults.
nib_status nib_read_context_options(const nib_model *model, const nib_context_options *theirs,
                                    nib_context_options *ours, nib_error *err);

// Makes the context's cache and working memory, and lowers its batch if the GPU's limits call for that.
nib_status nib_allocate_context(nib_context *context, nib_error *err);

// Whether a draft model has a context of its own, and the options of that.
bool nib_needs_draft_context(const nib_context_options *options);
nib_context_options nib_draft_context_options(const nib_context_options *options);

#endif
