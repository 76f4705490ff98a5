include(${PROJECT_SOURCE_DIR}/cmake/Shaders.cmake)

nibble_gpu_test(sort_large test_large.c reference.c)
nibble_shader(gpu_sort_large differences BASELINE)
