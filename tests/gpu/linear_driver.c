// linear_driver LAYOUT ROWS COLS GROUP_SIZE: data, f32 scales, zeros and one row of floats on stdin, results on stdout.
#include <stdio.h>

#include "gpu/harness.h"
#include "kernels/product/weight.h"

static nib_span upload_input(harness *h, size_t size) {
    void *bytes = must_alloc(size, 1);
    assert_int_equal(fread(bytes, 1, size, stdin), size);
    nib_span span = harness_upload(h, bytes, size);
    free(bytes);
    return span;
}

int main(int argc, char **argv) {
    uint32_t numbers[4];
    assert_int_equal(argc, 5);
    for (size_t i = 0; i < 4; i++)
        numbers[i] = (uint32_t)strtoul(argv[i + 1], NULL, 10);
    nib_weight_shape shape = {sizeof shape, (nib_layout)numbers[0], numbers[1], numbers[2], numbers[3]};
    nib_weight_format format;
    harness h = {0};
    nib_span arrays[NIB_ARRAYS];
    ASSERT_OK(nib_weight_format_of(&shape, &format, &err));
    harness_open(&h, (nib_gpu_options){0});
    for (size_t i = 0; i < NIB_ARRAYS; i++)
        arrays[i] = upload_input(&h, (size_t)nib_array_bytes(&format.arrays[i], shape.rows));
    nib_span prepared = harness_upload(&h, NULL, (size_t)shape.rows * format.row_bytes);
    nib_span x = upload_input(&h, 4 * (size_t)shape.cols), y = harness_upload(&h, NULL, 4 * (size_t)shape.rows);
    nib_prepare_params prepare = {sizeof prepare, &shape, arrays[0], arrays[1], prepared, arrays[2]};
    ASSERT_OK(nib_cmd_prepare_weight(h.cmd, &prepare, &err));
    ASSERT_OK(nib_cmd_barrier(h.cmd, &err));
    ASSERT_OK(
        nib_cmd_linear(h.cmd, &(nib_linear_params){sizeof(nib_linear_params), &shape, prepared, x, y, .m = 1}, &err));
    harness_run(&h);
    void *results = harness_download(&h, y, 4 * (size_t)shape.rows);
    fwrite(results, 4, shape.rows, stdout);

    free(results);
    nib_cmd_destroy(h.cmd);
    harness_release(&h);
    nib_gpu_close(h.gpu);
    return 0;
}
