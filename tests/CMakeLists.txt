pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# nibble_test_program(NAME SOURCES files... LINK layers...) builds tests/NAME, for pytest to run.
function(nibble_test_program name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
    add_executable(${name} ${arg_SOURCES})
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_link_libraries(${name} PRIVATE ${arg_LINK} PkgConfig::CMOCKA)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

foreach(module keep_loaded quick_jit faults_layer slow_disk)
    add_library(${module} MODULE ${module}.c)
    target_include_directories(${module} PRIVATE ${PROJECT_SOURCE_DIR}/include ${VULKAN_HEADERS})
    set_target_properties(${module} PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS "") # no sanitizers
endforeach()
target_link_libraries(quick_jit PRIVATE ${CMAKE_DL_LIBS})
target_sources(faults_layer PRIVATE gpu/flush_subnormals.c)
target_include_directories(faults_layer PRIVATE ${PROJECT_SOURCE_DIR}/tests)

foreach(folder base formats text chat hub gpu engine guest sort fuzz released)
    add_subdirectory(${folder})
endforeach()
