# The engine's three libraries, as the targets nib_json_c, nib_pcre2 and nib_utf8proc. They are the system's, or with
# NIBBLE_BUNDLE they are compiled here from their pinned archives.
set(NIBBLE_LIBRARIES nib_json_c nib_pcre2 nib_utf8proc)

if(NOT NIBBLE_BUNDLE)
    find_package(PkgConfig REQUIRED)
    pkg_check_modules(JSON_C REQUIRED IMPORTED_TARGET GLOBAL json-c>=0.16)
    pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8>=10.40)
    pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
    add_library(nib_json_c ALIAS PkgConfig::JSON_C)
    add_library(nib_pcre2 ALIAS PkgConfig::PCRE2)
    add_library(nib_utf8proc ALIAS PkgConfig::UTF8PROC)
    return()
endif()

set(bundled ${PROJECT_BINARY_DIR}/bundled)
set(pins ${PROJECT_SOURCE_DIR}/tools/packages/sources-engine.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pins})

# Checks the archive of the library NAME, unpacks it, installs its licence, and sets `source` to its folder.
function(nibble_unpack name licence)
    file(STRINGS ${pins} pin REGEX " ${name}_")
    string(REGEX MATCH "^([0-9a-f]+) +(.*)" pin "${pin}")
    set(wanted ${CMAKE_MATCH_1})
    get_filename_component(archive ${CMAKE_MATCH_2} ABSOLUTE BASE_DIR ${NIBBLE_BUNDLE})
    if(NOT EXISTS ${archive})
        message(FATAL_ERROR "NIBBLE_BUNDLE lacks ${archive}. `./dev package` fetches it.")
    endif()
    file(SHA256 ${archive} found)
    if(NOT found STREQUAL wanted)
        message(FATAL_ERROR "${archive} has the SHA-256 ${found}, and should have ${wanted}.")
    endif()
    set(folder ${bundled}/${wanted})
    if(NOT EXISTS ${folder})
        file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${folder}.part)
        file(GLOB top ${folder}.part/*)
        file(RENAME ${top} ${folder})
    endif()
    install(FILES ${folder}/${licence} DESTINATION ${CMAKE_INSTALL_DOCDIR}/licenses RENAME ${name}.txt)
    set(source ${folder} PARENT_SCOPE)
endfunction()

# Their own build files are not used: those would add targets, options and installed files to a project that has nibble
# inside it, and take longer over probing the system than over compiling.
function(nibble_bundled_library name)
    add_library(${name} STATIC ${ARGN})
    set_target_properties(${name} PROPERTIES C_EXTENSIONS ON)
    target_include_directories(${name} SYSTEM PUBLIC ${bundled}/include)
    # In the small model mingw shares no pointer to a table by its name, as it would with a program's own copy.
    target_compile_options(${name} PRIVATE -w $<$<BOOL:${MINGW}>:-mcmodel=small>)
endfunction()

function(nibble_bundle_json_c)
    nibble_unpack(json-c COPYING)
    foreach(name FCNTL_H INTTYPES_H LIMITS_H LOCALE_H STDARG_H STDINT_H STDLIB_H STRINGS_H STRING_H SYS_STAT_H
                 SYS_TYPES_H UNISTD_H DECL_INFINITY DECL_ISINF DECL_ISNAN DECL_NAN OPEN REALLOC SETLOCALE SNPRINTF
                 STRCASECMP STRDUP STRERROR STRNCASECMP STRTOLL STRTOULL VASPRINTF VSNPRINTF)
        set(HAVE_${name} 1)
    endforeach()
    foreach(name STDC_HEADERS JSON_C_HAVE_INTTYPES_H JSON_C_HAVE_STDINT_H)
        set(${name} 1)
    endforeach()
    foreach(type INT LONG LONG_LONG SIZE_T)
        set(SIZEOF_${type} __SIZEOF_${type}__)
    endforeach()
    set(SIZEOF_INT64_T 8)
    set(SIZEOF_SSIZE_T __SIZEOF_SIZE_T__)
    # It reads numbers in the C locale, which outside Windows it can set for one thread.
    string(COMPARE NOTEQUAL ${CMAKE_SYSTEM_NAME} Windows HAVE_USELOCALE)
    string(COMPARE EQUAL ${CMAKE_SYSTEM_NAME} Darwin HAVE_XLOCALE_H)
    configure_file(${source}/cmake/config.h.in ${source}/config.h)
    configure_file(${source}/cmake/json_config.h.in ${source}/json_config.h)
    configure_file(${source}/json.h.cmakein ${source}/json.h @ONLY)
    file(GLOB headers ${source}/*.h)
    file(COPY ${headers} DESTINATION ${bundled}/include/json-c)

    set(files arraylist debug json_c_version json_object json_object_iterator json_tokener json_util json_visit linkhash
        printbuf random_seed strerror_override)
    list(TRANSFORM files REPLACE ".+" ${source}/\\0.c)
    nibble_bundled_library(nib_json_c ${files})
    target_compile_definitions(nib_json_c PRIVATE _GNU_SOURCE)
endfunction()

function(nibble_bundle_pcre2)
    nibble_unpack(pcre2 LICENCE.md)
    configure_file(${source}/src/config.h.generic ${source}/src/config.h COPYONLY)
    configure_file(${source}/src/pcre2.h.generic ${bundled}/include/pcre2.h COPYONLY)
    configure_file(${source}/src/pcre2_chartables.c.dist ${source}/src/pcre2_chartables.c COPYONLY)

    set(files auto_possess chartables chkdint compile compile_class context error extuni find_bracket jit_compile match
        match_data newline ord2utf pattern_info script_run string_utils study tables ucd valid_utf xclass)
    list(TRANSFORM files REPLACE ".+" ${source}/src/pcre2_\\0.c)
    nibble_bundled_library(nib_pcre2 ${files})
    target_compile_definitions(nib_pcre2 PUBLIC PCRE2_STATIC
                               PRIVATE HAVE_CONFIG_H HAVE_MEMMOVE PCRE2_CODE_UNIT_WIDTH=8 SUPPORT_JIT SUPPORT_PCRE2_8
                                       SUPPORT_UNICODE)
endfunction()

function(nibble_bundle_utf8proc)
    nibble_unpack(utf8proc LICENSE.md)
    configure_file(${source}/utf8proc.h ${bundled}/include/utf8proc.h COPYONLY)
    nibble_bundled_library(nib_utf8proc ${source}/utf8proc.c)
    target_compile_definitions(nib_utf8proc PUBLIC UTF8PROC_STATIC)
endfunction()

nibble_bundle_json_c()
nibble_bundle_pcre2()
nibble_bundle_utf8proc()

# A shared library hides them by their visibility. A static one has no such thing, so there they get nibble's prefix.
function(nibble_absorb_libraries target)
    foreach(library ${NIBBLE_LIBRARIES})
        target_sources(${target} PRIVATE $<TARGET_OBJECTS:${library}>)
    endforeach()
    add_custom_command(
        TARGET ${target} POST_BUILD VERBATIM
        COMMAND ${CMAKE_COMMAND} -DARCHIVE=$<TARGET_FILE:${target}> -DNM=${CMAKE_NM} -DOBJCOPY=${CMAKE_OBJCOPY}
                -P ${PROJECT_SOURCE_DIR}/cmake/PrefixSymbols.cmake)
endfunction()
