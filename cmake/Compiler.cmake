# Language level, warnings and sanitizers for everything in the project.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(WIN32)
    add_compile_definitions(__USE_MINGW_ANSI_STDIO=1 $<$<BOOL:${BUILD_SHARED_LIBS}>:NIB_BUILDING_DLL>)
else()
    # Without its own macro, macOS hides the count of processors.
    add_compile_definitions(_XOPEN_SOURCE=700 _FILE_OFFSET_BITS=64 $<$<PLATFORM_ID:Darwin>:_DARWIN_C_SOURCE>)
endif()
# No fused multiply-add: quantizing on load gives the same bytes on every processor.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wvla -Wstrict-prototypes -Wmissing-prototypes
                    -Wformat=2 -Wno-missing-field-initializers -ffp-contract=off)
if(MINGW)
    add_compile_options(-Wno-float-conversion) # its isnan draws that warning for every double
endif()
if(EMSCRIPTEN)
    add_compile_options(-sSUPPORT_LONGJMP=wasm)
    add_link_options(-sSUPPORT_LONGJMP=wasm)
endif()
if(NIBBLE_WERROR)
    add_compile_options(-Werror)
endif()
if(NIBBLE_SANITIZE STREQUAL thread)
    add_compile_options(-fsanitize=thread)
    add_link_options(-fsanitize=thread)
elseif(NIBBLE_SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
endif()
