nibble_layer(nib_text added.c bpe.c char_rules.c chars.c charsmap.c encoder.c pair_map.c prefix_tree.c steps.c stops.c
             stream.c template.c unigram.c vocabulary.c wordpiece.c
             jinja/builtin.c jinja/by_name.c jinja/compare.c jinja/date.c jinja/evaluate.c jinja/format.c
             jinja/functions.c jinja/json.c jinja/letters.c jinja/lex.c jinja/list_filters.c jinja/loop.c jinja/macro.c
             jinja/members.c jinja/number_filters.c jinja/numbers.c jinja/operators.c jinja/parse.c
             jinja/parse_expression.c jinja/print.c jinja/resolve.c jinja/run.c jinja/scope.c jinja/string_methods.c
             jinja/subscript.c jinja/text.c jinja/text_filters.c jinja/value.c jinja/value_tests.c
             grammar/compiler.c grammar/gbnf.c grammar/grammar.c grammar/language.c grammar/matcher.c grammar/pattern.c
             grammar/scanner.c grammar/states.c grammar/token_index.c
             schema/arrays.c schema/cases.c schema/document.c schema/keywords.c schema/numbers.c schema/objects.c
             schema/string_formats.c schema/strings.c schema/terms.c schema/values.c)
# A browser has its own regular expressions and Unicode tables: see bindings/web/module/.
if(NOT EMSCRIPTEN)
    target_sources(nib_text PRIVATE regex_pcre2.c unicode_utf8proc.c)
    target_link_libraries(nib_text PUBLIC nib_pcre2 nib_utf8proc)
endif()
