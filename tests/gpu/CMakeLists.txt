nibble_layer(reference_kernels reference_kernels.c)
target_include_directories(reference_kernels PUBLIC ${PROJECT_SOURCE_DIR}/tests)

add_library(gpu_harness OBJECT harness.c)
target_include_directories(gpu_harness PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(gpu_harness PUBLIC ${NIBBLE_KERNEL_LAYERS} PkgConfig::CMOCKA)

# test_programs.py has the list of those that run at each subgroup size.
function(nibble_gpu_test name)
    nibble_test_program(gpu_${name} SOURCES ${ARGN} LINK gpu_harness reference_kernels nib_base_engine ${NIBBLE_KERNEL_LAYERS})
endfunction()

nibble_gpu_test(quantize test_quantize.c)
nibble_gpu_test(linear test_linear.c)
nibble_gpu_test(matvec test_matvec.c)
nibble_gpu_test(sort test_sort.c ../sort/reference.c)
nibble_gpu_test(device test_device.c)
nibble_gpu_test(subnormals test_subnormals.c)
nibble_gpu_test(hazard hazard.c)
nibble_gpu_test(quantize_driver quantize_driver.c)
nibble_gpu_test(linear_driver linear_driver.c)
if(NIBBLE_WEBGPU)
    nibble_gpu_test(webgpu test_webgpu.c)
endif()

# These need no device.
nibble_test_program(gpu_choices SOURCES test_choices.c LINK ${NIBBLE_KERNEL_LAYERS})
nibble_test_program(gpu_costly_marks SOURCES test_costly_marks.c LINK nib_null ${NIBBLE_ENGINE_LAYERS})
nibble_test_program(gpu_compile_model SOURCES compile_model.c LINK ${NIBBLE_ENGINE_LAYERS})
nibble_test_program(gpu_offload SOURCES test_offload.c LINK nib_null ${NIBBLE_ENGINE_LAYERS})
nibble_test_program(gpu_submissions SOURCES test_submissions.c LINK nib_null ${NIBBLE_ENGINE_LAYERS})
nibble_test_program(gpu_tuner SOURCES test_tuner.c LINK nib_null ${NIBBLE_ENGINE_LAYERS})
nibble_test_program(gpu_prune_driver SOURCES prune_driver.c LINK ${NIBBLE_KERNEL_LAYERS})
