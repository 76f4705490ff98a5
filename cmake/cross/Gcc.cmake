# What the toolchain files share: the gcc for `triple`, which sees none of this machine's libraries.
set(CMAKE_C_COMPILER ${triple}-gcc)
list(APPEND CMAKE_FIND_ROOT_PATH /usr/${triple})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
    set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()

get_property(is_probe GLOBAL PROPERTY IN_TRY_COMPILE)
if(is_probe)
    return()
endif()

# pkg-config looks under the same roots. Add to CMAKE_FIND_ROOT_PATH for libraries that you have built for the target.
list(TRANSFORM CMAKE_FIND_ROOT_PATH APPEND /lib/pkgconfig OUTPUT_VARIABLE folders)
list(JOIN folders : folders)
set(ENV{PKG_CONFIG_LIBDIR} ${folders})
unset(ENV{PKG_CONFIG_PATH})
set(PKG_CONFIG_USE_CMAKE_PREFIX_PATH OFF)
# conda's pkg-config is a script that adds this machine's folders all the same, and then runs pkg-config.bin.
find_program(PKG_CONFIG_EXECUTABLE NAMES pkg-config.bin pkg-config NAMES_PER_DIR)

# This machine's Vulkan headers suit every system, but the libc headers beside them do not. So they get a folder.
if(NOT VULKAN_HEADERS AND NOT EXISTS ${CMAKE_CURRENT_LIST_DIR}/../../prepared)
    find_path(HOST_VULKAN_HEADERS vulkan/vulkan_core.h PATHS /usr/local/include /usr/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
    set(VULKAN_HEADERS ${CMAKE_BINARY_DIR}/host-headers CACHE PATH "The folder that holds vulkan/")
    file(MAKE_DIRECTORY ${VULKAN_HEADERS})
    foreach(name vulkan vk_video)
        file(CREATE_LINK ${HOST_VULKAN_HEADERS}/${name} ${VULKAN_HEADERS}/${name} SYMBOLIC)
    endforeach()
endif()

# So do wgpu-native's.
if(NOT WEBGPU_HEADERS)
    find_path(HOST_WEBGPU_HEADERS wgpu.h PATH_SUFFIXES webgpu NO_CMAKE_FIND_ROOT_PATH)
    if(HOST_WEBGPU_HEADERS)
        set(WEBGPU_HEADERS ${CMAKE_BINARY_DIR}/host-headers CACHE PATH "The folder that holds wgpu.h")
        file(COPY ${HOST_WEBGPU_HEADERS}/wgpu.h ${HOST_WEBGPU_HEADERS}/webgpu.h DESTINATION ${WEBGPU_HEADERS}
             FOLLOW_SYMLINK_CHAIN)
    endif()
endif()
