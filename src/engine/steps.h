// Starting and finishing steps. A shape is planned once, and all that differs between its steps is in the tables.
#ifndef NIB_ENGINE_STEPS_H
#define NIB_ENGINE_STEPS_H

#include "engine/context.h"
#include "gpu/fallback.h"

// Submits the step that has just been filled. In a sliced context it only sets slot->plan, for the slices to record.
nib_status nib_step_start(nib_context *context, nib_slot *slot, nib_error *err);

// Sets *slot to the oldest step's if that has finished, and otherwise to NULL.
nib_status nib_step_collect(nib_context *context, bool block, nib_slot **slot, nib_error *err);

// A measure of the time that a decoding step takes, for comparing steps on one GPU. It leaves out arithmetic.
// Of the shape, only the rows and the drafts matter.
double nib_estimate_step(const nib_context *context, nib_step_shape shape);
double nib_estimate_dispatch(const nib_gpu *gpu); // one that does nothing

// For the pipelines of a shape of step.
nib_status nib_queue_shape(const nib_context *context, nib_compile_queue *queue, nib_step_shape shape, nib_error *err);

void nib_free_step_plans(nib_context *context);

#endif
