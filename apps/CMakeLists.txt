if(NOT NIBBLE_APPS)
    return()
endif()
find_package(PkgConfig REQUIRED)
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl>=7.62)
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.71)
if(WIN32)
    add_subdirectory(windows)
    link_libraries(nib_windows)
    set(hashes "")
    set(editing "")
    set(system_sources common/editor_windows.c windows/nibble.rc)
    set_source_files_properties(commands/serve.c serve/deadlines.c serve/http.c serve/worker.c
                                PROPERTIES COMPILE_OPTIONS -include${CMAKE_CURRENT_SOURCE_DIR}/windows/sockets.h)
else()
    pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto>=1.1)
    pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)
    set(hashes PkgConfig::CRYPTO)
    set(editing PkgConfig::EDIT)
    set(system_sources common/editor_posix.c)
endif()

# These two need no GPU code, and tests link them by themselves.
add_library(nib_apps_base STATIC common/activity.c common/clock.c common/json.c common/npy.c common/output.c
            common/report.c)
target_include_directories(nib_apps_base PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(nib_apps_base PUBLIC nib_json_c Threads::Threads)

add_library(nib_hub STATIC hub/cache.c hub/checksum.c hub/choices.c hub/environment.c hub/fetch.c hub/folder.c
            hub/gguf.c hub/http.c hub/hub.c hub/inventory.c hub/job.c hub/name.c hub/preview.c hub/progress.c
            hub/remote.c hub/text.c)
target_link_libraries(nib_hub PUBLIC nib_apps_base PkgConfig::CURL ${hashes})

set(page_files index.html chat.css chat.js markdown.js start_served.js)
list(TRANSFORM page_files PREPEND ${PROJECT_SOURCE_DIR}/bindings/web/page/)
set(script ${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake)
add_custom_command(OUTPUT page_files.c DEPENDS ${page_files} ${script} VERBATIM
                   COMMAND ${CMAKE_COMMAND} "-DFILES=${page_files}" -DOUTPUT=page_files.c -P ${script})

add_executable(nibble-command
               main.c page_files.c serve/page.c ${system_sources}
               bench/kernels.c bench/median.c bench/model.c bench/slices.c bench/state.c bench/texts.c
               check/llama_file.c check/model.c check/products.c check/sorting.c check/trial.c
               commands/bench.c commands/chat.c commands/check.c commands/devices.c commands/downloads.c
               commands/inspect.c commands/logits.c
               commands/perplexity.c commands/quantize.c commands/run.c commands/serve.c commands/sort.c
               commands/embed.c commands/tokenize.c commands/tune.c common/gpu_cache.c
               common/device.c common/input.c common/lines.c common/options.c common/reply.c common/sampling.c
               common/draft.c common/embedding.c common/session.c common/spelling.c
               serve/answering.c serve/anthropic.c serve/body.c serve/chat.c serve/deadlines.c serve/fields.c
               serve/embedder.c serve/embeddings.c
               serve/guard.c serve/http.c serve/intake.c serve/logprobs.c serve/members.c serve/messages.c
               serve/metrics.c serve/openai.c serve/prompt.c serve/refusal.c serve/reply_text.c serve/request.c
               serve/responses.c serve/text_buffer.c serve/tokenizing.c serve/worker.c serve/writing.c)
target_link_libraries(nibble-command PRIVATE nib_hub nib_apps_base nibble ${editing} ${hashes} PkgConfig::MICROHTTPD
                      nib_utf8proc Threads::Threads m)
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
