if(NOT NIBBLE_APPS)
    return()
endif()

add_executable(sort_bench sort_bench.c ${PROJECT_SOURCE_DIR}/tests/sort/reference.c)
target_include_directories(sort_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(sort_bench PRIVATE nibble-kernels)
