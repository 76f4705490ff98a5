// LoRA adapters. One loads beside a model's weights, whatever their format, and leaves them as they are. Each sequence
// chooses its adapter and a strength, so sequences with different ones, or none, run in one batch.
//
// An adapter never changes once it is ready, so contexts on several threads may share it. Close it before its model,
// once no sequence has it and the contexts that used it are not busy.
#ifndef NIBBLE_ADAPTER_H
#define NIBBLE_ADAPTER_H

#include "nibble.h"

typedef struct nib_adapter nib_adapter;

typedef struct nib_adapter_options {
    size_t struct_size;
    const nib_source *source; // where the path leads; NULL is the disk. It is needed only during the call
    bool is_polled;           // opening then reads the files but does not wait for the GPU: see nib_adapter_poll
} nib_adapter_options;

// `path` is a PEFT folder or a GGUF file; `options` may be NULL. Submits, and blocks until it is ready.
NIB_API nib_status nib_adapter_open(const nib_model *model, const char *path, const nib_adapter_options *options,
                                    nib_adapter **adapter, nib_error *err);
NIB_API void nib_adapter_close(nib_adapter *adapter);

// Sends more of it to the GPU, and never waits. After a failure it can only be closed.
NIB_API nib_status nib_adapter_poll(nib_adapter *adapter, bool *is_ready, nib_error *err);

// `adapter` may be NULL, for none. A strength of 1 is the adapter as it was trained, and 0 is none. The context needs
// the option `adapters`. A change ends any generation, and the sequence's tokens are run again.
NIB_API nib_status nib_sequence_set_adapter(nib_sequence *sequence, const nib_adapter *adapter, float strength,
                                            nib_error *err);

#endif
