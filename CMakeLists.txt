cmake_minimum_required(VERSION 3.21)
project(nibble VERSION 0.1.0 DESCRIPTION "4-bit language models on any GPU" LANGUAGES C)

include(CMakeDependentOption)
option(NIBBLE_ENGINE "Build the engine as well as the kernels" ON)
cmake_dependent_option(NIBBLE_APPS "Build the command and the examples" ${PROJECT_IS_TOP_LEVEL} NIBBLE_ENGINE OFF)
cmake_dependent_option(NIBBLE_TESTS "Build the tests" OFF NIBBLE_APPS OFF)
option(NIBBLE_WERROR "Treat compiler warnings as errors" OFF)
option(NIBBLE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(PROJECT_IS_TOP_LEVEL)
    if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
        set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
    endif()
    set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
    set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

include(cmake/Compiler.cmake)

# One object library a layer, from the bottom up. The libraries and the tests are put together from them.
function(nibble_layer name)
    add_library(${name} OBJECT ${ARGN})
    target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
endfunction()

find_package(Threads REQUIRED)
if(NIBBLE_ENGINE)
    find_package(PkgConfig REQUIRED)
endif()

# Both libraries hold the kernels, so a program links one or the other.
function(nibble_library name)
    add_library(${name})
    target_link_libraries(${name} PRIVATE ${ARGN} nib_vulkan nib_ops nib_base)
    target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/include)
    set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
endfunction()
nibble_library(nibble-kernels)
if(NIBBLE_ENGINE)
    nibble_library(nibble nib_engine nib_tokenizer nib_formats nib_text nib_vulkan_engine nib_base_engine)
endif()

foreach(folder src/base src/ops src/vulkan src/formats src/text src/engine apps examples bench)
    if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt AND NOT folder IN_LIST NIBBLE_SKIP)
        add_subdirectory(${folder})
    endif()
endforeach()

if(NIBBLE_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
