# Compiles GLSL to SPIR-V and embeds it.
find_program(GLSLC glslc REQUIRED)
set(NIBBLE_GLSLC_FLAGS --target-env=vulkan1.1 -O -Werror)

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
nibble_probe_glslc(INTEGER_DOT GL_EXT_integer_dot_product "integer-dot")
nibble_probe_glslc(MATRIX GL_KHR_cooperative_matrix "cooperative-matrix")

# nibble_shader(TARGET NAME VARIANTS...) adds nib_shader_NAME, from shaders/NAME.comp, to TARGET. A variant is BASELINE
# or features joined by "+", each of which is defined as a macro. List the slowest first.
function(nibble_shader target name)
    set(source ${CMAKE_CURRENT_SOURCE_DIR}/shaders/${name}.comp)
    set(folder ${PROJECT_BINARY_DIR}/shaders)
    file(MAKE_DIRECTORY ${folder})
    set(binaries)
    foreach(variant ${ARGN})
        string(REPLACE "+" ";" features ${variant})
        set(lacking ${features})
        list(REMOVE_ITEM lacking BASELINE ${NIBBLE_SHADER_FEATURES})
        if(lacking)
            continue()
        endif()
        list(TRANSFORM features PREPEND -D)
        set(binary ${folder}/${name}.${variant}.spv)
        add_custom_command(
            OUTPUT ${binary} DEPENDS ${source} DEPFILE ${binary}.d VERBATIM
            COMMAND ${GLSLC} ${NIBBLE_GLSLC_FLAGS} ${features} -MD -MF ${binary}.d ${source} -o ${binary})
        list(APPEND binaries ${binary})
    endforeach()
    set(embed ${PROJECT_SOURCE_DIR}/cmake/EmbedShader.cmake)
    add_custom_command(
        OUTPUT ${folder}/${name}.c DEPENDS ${binaries} ${embed} VERBATIM
        COMMAND ${CMAKE_COMMAND} -DNAME=${name} "-DBINARIES=${binaries}" -DOUTPUT=${folder}/${name}.c -P ${embed})
    target_sources(${target} PRIVATE ${folder}/${name}.c)
endfunction()
