if(NOT NIBBLE_APPS)
    return()
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(generate generate.c)
target_link_libraries(generate PRIVATE nibble)

# These call Vulkan themselves, so unlike the libraries they link its loader.
find_package(Vulkan)
if(Vulkan_FOUND)
    foreach(name own_device sort_depths)
        add_executable(${name} ${name}.c)
        target_link_libraries(${name} PRIVATE nibble-kernels Vulkan::Vulkan)
    endforeach()
    add_executable(frame_loop frame_loop.c)
    target_link_libraries(frame_loop PRIVATE nibble Vulkan::Vulkan)
endif()
