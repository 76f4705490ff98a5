pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# nibble_test_program(NAME SOURCES files... LINK layers...) builds build/tests/NAME.
function(nibble_test_program name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
    add_executable(${name} ${arg_SOURCES})
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_link_libraries(${name} PRIVATE ${arg_LINK} PkgConfig::CMOCKA)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

# The same, for a cmocka program that needs no GPU and that ctest runs as it is.
function(nibble_test name)
    nibble_test_program(${name} ${ARGN})
    add_test(NAME ${name} COMMAND ${name})
endfunction()

foreach(folder base formats text hub gpu sort)
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt AND NOT tests/${folder} IN_LIST NIBBLE_SKIP)
        add_subdirectory(${folder})
    endif()
endforeach()
