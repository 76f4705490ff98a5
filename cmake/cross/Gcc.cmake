# What the toolchain files share: the gcc for `triple`, which sees none of this machine's libraries.
set(CMAKE_C_COMPILER ${triple}-gcc)
list(APPEND CMAKE_FIND_ROOT_PATH /usr/${triple})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
    set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()

# This machine's Vulkan headers suit every system, but the libc headers beside them do not. So they get a folder.
get_property(is_probe GLOBAL PROPERTY IN_TRY_COMPILE)
if(NOT VULKAN_HEADERS AND NOT is_probe)
    find_path(HOST_VULKAN_HEADERS vulkan/vulkan_core.h PATHS /usr/local/include /usr/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
    set(VULKAN_HEADERS ${CMAKE_BINARY_DIR}/host-headers CACHE PATH "The folder that holds vulkan/")
    file(MAKE_DIRECTORY ${VULKAN_HEADERS})
    foreach(name vulkan vk_video)
        file(CREATE_LINK ${HOST_VULKAN_HEADERS}/${name} ${VULKAN_HEADERS}/${name} SYMBOLIC)
    endforeach()
endif()
