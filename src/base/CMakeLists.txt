set(system posix)
if(WIN32)
    set(system windows)
endif()

nibble_layer(nib_base alloc.c checksum.c error.c escape.c layouts.c system_${system}.c)
target_compile_definitions(nib_base PRIVATE NIB_VERSION="${PROJECT_VERSION}")
target_link_libraries(nib_base PUBLIC Threads::Threads ${CMAKE_DL_LIBS} m)

# What only the engine needs: the kernels library links nothing but libc.
if(NIBBLE_ENGINE)
    nibble_layer(nib_base_engine arena.c blocks.c codebook_blocks.c codebooks.c warnings.c file.c source.c
                 source_memory.c)
endif()
# A browser has no disk, and its own JSON: see bindings/web/module/.
if(NIBBLE_ENGINE AND EMSCRIPTEN)
    target_sources(nib_base_engine PRIVATE file_none.c)
elseif(NIBBLE_ENGINE)
    target_sources(nib_base_engine PRIVATE file_${system}.c json_jsonc.c new_file.c new_file_${system}.c)
    target_link_libraries(nib_base_engine PUBLIC nib_json_c nib_utf8proc)
endif()
