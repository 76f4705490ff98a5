// quantize_driver COUNT [x4]: floats on stdin, Q8_1 blocks on stdout.
#include <stdio.h>

#include "gpu/harness.h"
#include "nibble/kernels.h"

int main(int argc, char **argv) {
    size_t count = strtoul(argv[1], NULL, 10);
    nib_type type = argc > 2 ? NIB_TYPE_Q8_1_X4 : NIB_TYPE_Q8_1;
    size_t size = (size_t)nib_quantized_size(type, count);
    float *x = must_alloc(count, sizeof *x);
    assert_int_equal(fread(x, sizeof *x, count, stdin), count);

    harness h = {0};
    harness_open(&h, (nib_gpu_options){0});
    nib_quantize_params params = {sizeof params, harness_upload(&h, x, 4 * count), harness_upload(&h, NULL, size),
                                  count, type};
    ASSERT_OK(nib_cmd_quantize(h.cmd, &params, &err));
    harness_run(&h);
    void *blocks = harness_download(&h, params.y, size);
    fwrite(blocks, 1, size, stdout);

    free(blocks);
    free(x);
    nib_cmd_destroy(h.cmd);
    harness_release(&h);
    nib_gpu_close(h.gpu);
    return 0;
}
