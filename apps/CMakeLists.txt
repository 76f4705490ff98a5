if(NOT NIBBLE_APPS)
    return()
endif()
find_package(CURL 7.62 REQUIRED)
pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.71)

add_library(nib_hub OBJECT common/json.c hub/cache.c hub/http.c hub/hub.c hub/progress.c hub/text.c)
target_include_directories(nib_hub PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(nib_hub PUBLIC CURL::libcurl PkgConfig::JSON_C)

add_executable(nibble-command
               main.c
               bench/kernels.c bench/model.c bench/slices.c
               check/model.c check/products.c check/sorting.c
               commands/bench.c commands/chat.c commands/check.c commands/devices.c commands/inspect.c commands/logits.c
               commands/perplexity.c commands/quantize.c commands/run.c commands/serve.c commands/sort.c
               commands/tokenize.c
               common/cli.c common/lines.c common/npy.c common/options.c common/reply.c
               serve/answer.c serve/body.c serve/guard.c serve/http.c serve/logprobs.c serve/members.c serve/metrics.c
               serve/prompt.c serve/refusal.c serve/request.c serve/text_buffer.c serve/worker.c)
target_link_libraries(nibble-command PRIVATE nibble nib_hub PkgConfig::EDIT PkgConfig::MICROHTTPD PkgConfig::UTF8PROC
                      Threads::Threads m)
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
