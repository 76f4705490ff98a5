# A DLL from mingw needs none of that compiler's own DLLs. Where there is an llvm-dlltool it also gets NAME.lib, an
# import library in the format that MSVC's linker writes.
function(nibble_windows_dll target)
    set(stem ${PROJECT_BINARY_DIR}/${target})
    target_link_options(${target} PRIVATE -static-libgcc LINKER:--output-def,${stem}.def)
    find_program(NIBBLE_DLLTOOL llvm-dlltool)
    if(NIBBLE_DLLTOOL AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
        add_custom_command(
            TARGET ${target} POST_BUILD BYPRODUCTS ${stem}.lib VERBATIM
            COMMAND ${NIBBLE_DLLTOOL} -m i386:x86-64 -D $<TARGET_FILE_NAME:${target}> -d ${stem}.def -l ${stem}.lib)
        install(FILES ${stem}.lib TYPE LIB)
    endif()
endfunction()
