if(NOT NIBBLE_APPS OR WIN32)
    return()
endif()

add_executable(sort_bench sort_bench.c ${PROJECT_SOURCE_DIR}/tests/sort/reference.c)
target_include_directories(sort_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(sort_bench PRIVATE nibble-kernels)

add_executable(mask_bench mask_bench.c)
target_link_libraries(mask_bench PRIVATE nib_apps_base nib_chat nib_tokenizer nib_text nib_formats nib_base_engine nib_base)
