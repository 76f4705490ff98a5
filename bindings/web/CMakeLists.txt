# The engine as WebAssembly, with no runtime of Emscripten's. What it leaves undefined, module/host_*.js provide.
set(exports malloc free nib_append nib_free
    nib_webgpu_adopt nib_webgpu_record_into nib_gpu_close nib_gpu_get_info nib_gpu_verify
    nib_cmd_create nib_cmd_reset nib_cmd_destroy
    nib_quantized_size nib_cmd_quantize nib_weight_size nib_weight_order nib_cmd_prepare_weight nib_cmd_linear
    nib_cmd_matvec nib_sort_scratch_size nib_cmd_sort nib_cmd_histogram nib_top_k_scratch_size nib_cmd_top_k
    nib_loading_start nib_loading_poll nib_loading_destroy nib_model_get_info nib_context_create nib_context_poll
    nib_sequence_create nib_sequence_assign nib_sequence_generate nib_sequence_take
    nib_host_source nib_tokenizer_open_from nib_tokenizer_end_tokens nib_tokenizer_recommendation nib_encode
    nib_decoder_create nib_decoder_destroy nib_decoder_add_stop nib_decoder_stopped nib_decoder_push nib_decoder_flush
    nib_constraint_create nib_constraint_destroy nib_prompt_create nib_prompt_destroy nib_prompt_tokens
    nib_prompt_constraint nib_reply_create nib_reply_destroy nib_reply_push nib_reply_finish nib_reply_stopped
    nib_reply_take nib_host_logger nib_gpu_memory_in_use nib_embed_add nib_embed_take nib_embed_clear
    nib_sequence_tokens nib_sequence_truncate nib_sequence_save nib_sequence_take_state nib_sequence_restore
    nib_sequence_is_transferring nib_adapter_open nib_adapter_poll nib_adapter_close nib_sequence_set_adapter)
list(TRANSFORM exports PREPEND _)
list(JOIN exports "," exports)

add_executable(nibble-wasm host_source.c)
target_link_libraries(nibble-wasm PRIVATE nibble)
target_link_options(nibble-wasm PRIVATE --no-entry -Wno-version-check -sSTANDALONE_WASM -sALLOW_MEMORY_GROWTH -sSTACK_SIZE=2MB
                    -sERROR_ON_UNDEFINED_SYMBOLS=0 -sWARN_ON_UNDEFINED_SYMBOLS=0 -sEXPORTED_FUNCTIONS=${exports})

# abi.js tells the module how C lays out its structs and numbers its enums.
add_executable(print-abi print_abi.c)
target_include_directories(print-abi PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_options(print-abi PRIVATE -O0 -Wno-version-check)
add_custom_command(OUTPUT abi.js DEPENDS print-abi VERBATIM COMMAND print-abi > abi.js)

# site/ is the chat page, and site/nibble/ the package. tsc checks a copy of the sources that has abi.js among them.
set(site ${PROJECT_BINARY_DIR}/site)
set_target_properties(nibble-wasm PROPERTIES OUTPUT_NAME nibble SUFFIX .wasm RUNTIME_OUTPUT_DIRECTORY ${site}/nibble)
file(GLOB module CONFIGURE_DEPENDS module/*)
list(APPEND module ${CMAKE_CURRENT_BINARY_DIR}/abi.js)
file(GLOB page CONFIGURE_DEPENDS page/*)
set(tsc_settings ${CMAKE_CURRENT_SOURCE_DIR}/tsconfig.json ${CMAKE_CURRENT_SOURCE_DIR}/webgpu.d.ts)
find_program(TSC tsc REQUIRED NO_CMAKE_FIND_ROOT_PATH)
add_custom_command(
    OUTPUT ${site}/nibble/nibble.d.ts DEPENDS ${module} ${page} ${tsc_settings} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E rm -rf checked
    COMMAND ${CMAKE_COMMAND} -E make_directory checked/module checked/page
    COMMAND ${CMAKE_COMMAND} -E copy ${tsc_settings} checked
    COMMAND ${CMAKE_COMMAND} -E copy ${module} checked/module
    COMMAND ${CMAKE_COMMAND} -E copy ${page} checked/page
    COMMAND ${TSC} --project checked --outDir checked/types
    COMMAND ${CMAKE_COMMAND} -E copy ${page} ${site}
    COMMAND ${CMAKE_COMMAND} -E copy ${module} ${PROJECT_SOURCE_DIR}/LICENSE ${site}/nibble
    COMMAND ${CMAKE_COMMAND} -E copy_directory checked/types/module ${site}/nibble)
add_custom_target(nibble-site ALL DEPENDS ${site}/nibble/nibble.d.ts)
