# Declares each shader's interface, compiles its GLSL to SPIR-V, and embeds that beside its WGSL.
set(NIBBLE_GLSLC_FLAGS --target-env=vulkan1.1 -O -Werror -I ${PROJECT_SOURCE_DIR}/src)

# An old glslc lacks some extensions. The variants that need them are left out, and `nibble devices` says so.
set(NIBBLE_SHADER_FEATURES SUBGROUPS)
function(nibble_probe_glslc feature extension description)
    set(probe ${CMAKE_CURRENT_BINARY_DIR}/probe.comp)
    file(WRITE ${probe} "#version 460\n#extension ${extension} : require\nvoid main() {}\n")
    execute_process(COMMAND ${GLSLC} ${NIBBLE_GLSLC_FLAGS} ${probe} -o ${probe}.spv RESULT_VARIABLE failed ERROR_QUIET)
    if(failed)
        message(NOTICE "nibble: ${GLSLC} lacks ${extension}, so the ${description} variants are left out")
    else()
        set(NIBBLE_SHADER_FEATURES ${NIBBLE_SHADER_FEATURES} ${feature} PARENT_SCOPE)
    endif()
endfunction()
if(NIBBLE_SHADERS_FROM)
    include(${NIBBLE_SHADERS_FROM}/shaders/features.cmake)
    if(NIBBLE_WEBGPU AND NOT NIBBLE_SHADERS_HAVE_WGSL)
        message(FATAL_ERROR "The shaders in ${NIBBLE_SHADERS_FROM} are for Vulkan alone. Set NIBBLE_WEBGPU=OFF.")
    endif()
elseif(NOT EMSCRIPTEN)
    find_program(GLSLC glslc REQUIRED)
    nibble_probe_glslc(INTEGER_DOT GL_EXT_integer_dot_product "integer-dot")
    nibble_probe_glslc(MATRIX GL_KHR_cooperative_matrix "cooperative-matrix")
    file(WRITE ${PROJECT_BINARY_DIR}/shaders/features.cmake
         "set(NIBBLE_SHADER_FEATURES ${NIBBLE_SHADER_FEATURES})\nset(NIBBLE_SHADERS_HAVE_WGSL ${NIBBLE_WEBGPU})\n")
endif()

# nibble_shader(TARGET [FOLDER/]NAME VARIANTS...) adds nib_shader_NAME, from NAME.comp and any NAME.wgsl, to TARGET. A
# variant of the GLSL is BASELINE or features joined by "+", each of which is defined as a macro. List the slowest first.
function(nibble_shader target path)
    get_filename_component(name ${path} NAME)
    set(stem ${CMAKE_CURRENT_SOURCE_DIR}/${path})
    if(NIBBLE_SHADERS_FROM)
        target_sources(${target} PRIVATE ${NIBBLE_SHADERS_FROM}/shaders/${name}/shader.c)
        return()
    endif()
    set(source ${stem}.comp)
    set(folder ${PROJECT_BINARY_DIR}/shaders/${name})
    file(MAKE_DIRECTORY ${folder})
    set(declare ${PROJECT_SOURCE_DIR}/cmake/ShaderInterface.cmake)
    set(interface ${folder}/interface.glsl ${folder}/whole.wgsl ${folder}/interface.h)
    add_custom_command(
        OUTPUT ${interface} DEPENDS ${source} ${declare} DEPFILE ${folder}/interface.d VERBATIM
        COMMAND ${CMAKE_COMMAND} -DSTEM=${stem} -DFOLDER=${folder} -P ${declare})
    set(binaries)
    foreach(variant ${ARGN})
        string(REPLACE "+" ";" features ${variant})
        set(lacking ${features})
        list(REMOVE_ITEM lacking BASELINE ${NIBBLE_SHADER_FEATURES})
        if(lacking OR EMSCRIPTEN)
            continue()
        endif()
        list(TRANSFORM features PREPEND -D)
        set(binary ${folder}/${name}.${variant}.spv)
        add_custom_command(
            OUTPUT ${binary} DEPENDS ${source} ${interface} DEPFILE ${binary}.d VERBATIM
            COMMAND ${GLSLC} ${NIBBLE_GLSLC_FLAGS} -I ${folder} ${features} -MD -MF ${binary}.d ${source} -o ${binary})
        list(APPEND binaries ${binary})
    endforeach()
    set(embed ${PROJECT_SOURCE_DIR}/cmake/EmbedShader.cmake)
    add_custom_command(
        OUTPUT ${folder}/shader.c DEPENDS ${binaries} ${interface} ${embed} VERBATIM
        COMMAND ${CMAKE_COMMAND} -DNAME=${name} "-DBINARIES=${binaries}" -DWITH_WGSL=${NIBBLE_WEBGPU} -DFOLDER=${folder}
                -P ${embed})
    target_sources(${target} PRIVATE ${folder}/shader.c)
endfunction()
