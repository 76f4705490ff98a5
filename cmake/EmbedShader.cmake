# Run as a script: writes FOLDER/shader.c, which defines nib_shader_NAME from BINARIES, named NAME.VARIANT.spv, and from
# what ShaderInterface.cmake left in FOLDER.
set(text "#include \"interface.h\"\n")
set(variants "")
set(index 0)
foreach(binary ${BINARIES})
    file(READ ${binary} hex HEX)
    file(SIZE ${binary} size)
    # Packed as nib_spirv says.
    string(REGEX REPLACE "(..)(..)(..)(..)" "0xFFFF,0x\\4\\3,0x\\2\\1,\n" halves "${hex}")
    string(REGEX REPLACE "0xFFFF,0x0000,(0x[0-9a-e])" "\\1" halves "${halves}")
    string(APPEND text "static const uint16_t halves${index}[] = {\n${halves}};\n")
    string(REGEX REPLACE ".*\\.([A-Z_+]+)\\.spv$" "NIB_FEATURE_\\1" features "${binary}")
    string(REPLACE "+" " | NIB_FEATURE_" features "${features}")
    string(REPLACE NIB_FEATURE_BASELINE 0 features "${features}")
    string(APPEND variants "{${features}, halves${index}, ${size}}, ")
    math(EXPR index "${index} + 1")
endforeach()
if(NOT variants)
    set(variants "{0}")
endif()

set(source NULL)
file(READ ${FOLDER}/whole.wgsl wgsl)
if(WITH_WGSL AND NOT wgsl STREQUAL "")
    string(REGEX REPLACE " *\n[ \n]*" "\n" wgsl "${wgsl}")
    # As bytes, since a string this long is not standard C.
    string(HEX "${wgsl}" hex)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
    string(APPEND text "static const char wgsl[] = {${bytes}0};\n")
    set(source wgsl)
endif()
file(WRITE ${FOLDER}/shader.c
     "${text}const nib_shader nib_shader_${NAME} = {\"${NAME}\", {${variants}}, ${source}, NIB_PARTS};\n")
