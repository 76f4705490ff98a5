find_package(Vulkan REQUIRED)

# old_program.c alone is compiled against the released headers. All of it is linked with today's library.
nibble_test_program(old_program SOURCES old_program.c devices.c ../guest/host.c
                    LINK ${NIBBLE_ENGINE_LAYERS} Vulkan::Vulkan)
set_source_files_properties(old_program.c PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR}/include)
target_compile_definitions(old_program PRIVATE HAS_WEBGPU=$<BOOL:${NIBBLE_WEBGPU}>)
