if(NOT NIBBLE_APPS)
    return()
endif()
find_package(CURL 7.62 REQUIRED)
pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.71)

add_library(nib_hub OBJECT hub.c hub_cache.c hub_http.c hub_progress.c hub_text.c)
target_include_directories(nib_hub PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(nib_hub PUBLIC CURL::libcurl PkgConfig::JANSSON)

add_executable(nibble-command
               main.c cli.c options.c lines.c npy.c reply.c
               bench_command.c bench_kernels.c bench_model.c bench_slices.c
               chat_command.c devices_command.c inspect_command.c
               logits_command.c perplexity_command.c quantize_command.c run_command.c
               serve_command.c sort_command.c tokenize_command.c
               check_command.c check/model.c check/products.c check/sorting.c
               serve/answer.c serve/guard.c serve/http.c serve/metrics.c serve/request.c serve/worker.c)
target_link_libraries(nibble-command PRIVATE nibble nib_hub PkgConfig::EDIT PkgConfig::MICROHTTPD Threads::Threads m)
set_target_properties(nibble-command PROPERTIES OUTPUT_NAME nibble)

# The manual page comes from the command's own help, so a build that cannot run the command has none.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
    set(run ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:nibble-command>)
    set(script ${PROJECT_SOURCE_DIR}/cmake/Manual.cmake)
    set(page ${PROJECT_BINARY_DIR}/nibble.1)
    add_custom_command(
        OUTPUT ${page} DEPENDS nibble-command nibble.1.in ${script} VERBATIM
        COMMAND ${CMAKE_COMMAND} "-DNIBBLE=${run}" -DVERSION=${PROJECT_VERSION}
                -DTEMPLATE=${CMAKE_CURRENT_SOURCE_DIR}/nibble.1.in -DOUTPUT=${page} -P ${script})
    add_custom_target(nibble-manual ALL DEPENDS ${page})
endif()
