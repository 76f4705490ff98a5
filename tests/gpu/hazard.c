// Reads what the dispatch before it wrote, with a barrier only if it is given an argument.
#include "unit.h"

#include "nibble/gpu.h"

int main(int argc, char **argv) {
    (void)argv;
    nib_gpu *gpu;
    nib_cmd *cmd;
    nib_buffer *buffers[3];
    ASSERT_OK(nib_gpu_open(NULL, &gpu, &err));
    ASSERT_OK(nib_cmd_create(gpu, &cmd, &err));
    for (size_t i = 0; i < 3; i++)
        ASSERT_OK(nib_buffer_create(gpu, 1024, &buffers[i], &err));
    for (size_t i = 0; i < 2; i++) {
        ASSERT_OK(nib_cmd_stream(cmd, nib_buffer_span(buffers[i]), nib_buffer_span(buffers[i + 1]), &err));
        if (argc > 1)
            ASSERT_OK(nib_cmd_barrier(cmd, &err));
    }
    nib_cmd_destroy(cmd);
    for (size_t i = 0; i < 3; i++)
        nib_buffer_destroy(buffers[i]);
    nib_gpu_close(gpu);
    return 0;
}
