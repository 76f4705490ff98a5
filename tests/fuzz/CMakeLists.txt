# Every test build compiles the targets. test_fuzz.py makes a build with clang, which also links them with libFuzzer.
option(NIBBLE_FUZZ "Link the fuzz targets" OFF)

add_library(fuzz_shared OBJECT files.c fuzz.c letters.c read_model.c)
target_link_libraries(fuzz_shared PUBLIC nib_apps_base nib_base)

foreach(name gguf safetensors npy tokenizer template constraint reply state)
    if(NIBBLE_FUZZ)
        nibble_test_program(fuzz_${name} SOURCES ${name}.c LINK -fsanitize=fuzzer)
    else()
        add_library(fuzz_${name} OBJECT ${name}.c)
    endif()
    target_link_libraries(fuzz_${name} PRIVATE fuzz_shared nib_chat nib_tokenizer nib_text nib_formats nib_base_engine nib_base)
endforeach()
