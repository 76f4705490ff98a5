// What every trial works with: memory, buffers, random numbers and the measure of error.
#include <stdlib.h>

#include "check/check.h"

void *check_alloc(trial *t, size_t count, size_t size) {
    void *block = t->err.status || t->block_count == COUNT(t->blocks) ? NULL : calloc(count, size);
    if (block)
        t->blocks[t->block_count++] = block;
    else if (!t->err.status)
        cli_fail(&t->err, NIB_NO_MEMORY, "out of host memory");
    return block;
}

nib_span check_upload(trial *t, const void *bytes, uint64_t size) {
    CHECK(t, nib_buffer_create, t->gpu, size, &t->buffers[t->buffer_count]);
    if (t->err.status)
        return (nib_span){0};
    nib_span span = nib_buffer_span(t->buffers[t->buffer_count++]);
    if (bytes)
        CHECK(t, nib_gpu_write, t->gpu, span, bytes, (size_t)size);
    return span;
}

void *check_download(trial *t, nib_span span) {
    void *bytes = check_alloc(t, (size_t)span.size, 1);
    CHECK(t, nib_cmd_submit, t->cmd);
    CHECK(t, nib_cmd_reset, t->cmd);
    CHECK(t, nib_gpu_read, t->gpu, span, bytes, (size_t)span.size);
    return t->err.status ? NULL : bytes;
}

uint32_t check_random(trial *t) {
    t->random = t->random * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(t->random >> 32);
}

float check_random_float(trial *t) {
    return (float)check_random(t) / 2147483648.0F - 1;
}

void check_compare(trial *t, double result, double expected) {
    t->distance += (result - expected) * (result - expected);
    t->size += expected * expected;
}
