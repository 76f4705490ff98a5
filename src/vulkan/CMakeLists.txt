include(${PROJECT_SOURCE_DIR}/cmake/Shaders.cmake)
find_path(VULKAN_HEADERS vulkan/vulkan_core.h REQUIRED)

nibble_layer(nib_vulkan api.c cmd.c dispatch.c features.c kernels.c memory.c open.c pipeline.c product.c tuning.c)
target_include_directories(nib_vulkan SYSTEM PUBLIC ${VULKAN_HEADERS})
list(TRANSFORM NIBBLE_SHADER_FEATURES PREPEND NIB_FEATURE_ OUTPUT_VARIABLE built)
list(JOIN built "|" built)
set_source_files_properties(features.c PROPERTIES COMPILE_DEFINITIONS "NIB_SHADER_FEATURES=${built}")

nibble_shader(nib_vulkan quantize BASELINE SUBGROUPS)
nibble_shader(nib_vulkan prepare BASELINE)
nibble_shader(nib_vulkan matvec BASELINE INTEGER_DOT SUBGROUPS SUBGROUPS+INTEGER_DOT)
nibble_shader(nib_vulkan matmul BASELINE INTEGER_DOT)
nibble_shader(nib_vulkan strided BASELINE SUBGROUPS)
