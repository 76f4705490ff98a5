# Run as a script: gives nibble's prefix to each name that the static library ARCHIVE defines without it, so that a
# program can link its own json-c, PCRE2 or utf8proc as well. Names with a dot are the compiler's.
execute_process(COMMAND ${NM} --extern-only --defined-only --portability ${ARCHIVE} OUTPUT_VARIABLE listing
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "\n[A-Za-z0-9_]+ [BCDRT]" names "${listing}")
list(FILTER names EXCLUDE REGEX "^\nnib_")
list(REMOVE_DUPLICATES names)
list(TRANSFORM names REPLACE "\n(.+) ." "\\1 nib_bundled_\\1\n")
file(WRITE ${ARCHIVE}.names ${names})
execute_process(COMMAND ${OBJCOPY} --redefine-syms=${ARCHIVE}.names ${ARCHIVE} COMMAND_ERROR_IS_FATAL ANY)
