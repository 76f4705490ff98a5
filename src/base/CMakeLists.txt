nibble_layer(nib_base alloc.c error.c layouts.c system_posix.c)
target_compile_definitions(nib_base PRIVATE NIB_VERSION="${PROJECT_VERSION}")
target_link_libraries(nib_base PUBLIC Threads::Threads ${CMAKE_DL_LIBS} m)

# What only the engine needs: the kernels library links nothing but libc.
if(NIBBLE_ENGINE)
    pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson>=2.14)
    nibble_layer(nib_base_engine blocks.c file_posix.c json_jansson.c)
    target_link_libraries(nib_base_engine PUBLIC PkgConfig::JANSSON)
endif()
