nibble_layer(nib_text added.c bpe.c chars.c encoder.c pair_map.c steps.c stops.c stream.c template.c vocabulary.c
             jinja/builtins.c jinja/evaluate.c jinja/lex.c jinja/operators.c jinja/parse.c jinja/print.c jinja/run.c
             jinja/strings.c jinja/value.c)
# A browser has its own regular expressions and Unicode tables: see bindings/web/module/.
if(NOT EMSCRIPTEN)
    pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8>=10.40)
    target_sources(nib_text PRIVATE regex_pcre2.c unicode_utf8proc.c)
    target_link_libraries(nib_text PUBLIC PkgConfig::PCRE2 PkgConfig::UTF8PROC)
endif()
