if(NOT NIBBLE_APPS)
    return()
endif()
find_package(CURL 7.62 REQUIRED)

add_executable(nibble-command
               main.c cli.c options.c npy.c hub.c hub_cache.c hub_http.c hub_progress.c hub_text.c
               bench_command.c bench_kernels.c bench_model.c devices_command.c logits_command.c run_command.c
               sort_command.c tokenize_command.c)
target_link_libraries(nibble-command PRIVATE nibble CURL::libcurl PkgConfig::JANSSON m)
set_target_properties(nibble-command PROPERTIES OUTPUT_NAME nibble)
