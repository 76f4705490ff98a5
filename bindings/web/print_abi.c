// Prints abi.js: the sizes, offsets and enum values that the module shares with C, as this compiler has them. The build
// compiles it for WebAssembly, like the library, and runs it in Node.js.
//
// Types keep their names. A member's name is in camel case, and an enum value's in lower case, without its prefix.
#include <ctype.h>
#include <stdio.h>

#include "base/json.h"
#include "gpu/webgpu/host.h"
#include "nibble/adapter.h"
#include "nibble/chat.h"
#include "nibble/embed.h"
#include "nibble/kernels.h"
#include "nibble/nibble.h"
#include "nibble/sort.h"
#include "text/regex.h"
#include "text/unicode.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct value {
    const char *name;
    int number;
} value;

static void print_enum(const char *name, const value *values, size_t count) {
    printf("export const %s = Object.freeze({\n", name);
    for (size_t i = 0; i < count; i++) {
        fputs("  \"", stdout);
        for (const char *letter = values[i].name; *letter; letter++)
            putchar(tolower(*letter));
        printf("\": %d,\n", values[i].number);
    }
    puts("});");
}

#define VALUE(prefix, suffix) {#suffix, prefix##_##suffix}
#define ENUM(type, ...) \
    do { \
        const value values[] = {__VA_ARGS__}; \
        print_enum(#type, values, COUNT(values)); \
    } while (0)

typedef struct member {
    const char *name;
    size_t offset, size;
    const char
        *type; // a JavaScript expression: a kind of value in quotes, or an enum or struct that was printed before
} member;

static void print_struct(const char *name, size_t size, const member *members, size_t count) {
    printf("export const %s = /** @type {const} */ ({ size: %zu, members: {\n", name, size);
    for (size_t i = 0; i < count; i++) {
        fputs("  ", stdout);
        for (const char *letter = members[i].name; *letter; letter++)
            putchar(*letter == '_' ? toupper(*++letter) : *letter);
        printf(": { offset: %zu, size: %zu, type: %s },\n", members[i].offset, members[i].size, members[i].type);
    }
    puts("} });");
}

// The macros below describe members of `current`, which STRUCT defines. A member of a type that has no case here does
// not compile, so a change of type cannot go unnoticed.
#define FIELD(path) (((current *)NULL)->path)
#define TYPE_OF(path) \
    _Generic(&FIELD(path), \
        bool *: "'bool'", \
        uint32_t *: "'u32'", \
        size_t *: "'u32'", \
        uint64_t *: "'u64'", \
        float *: "'f32'", \
        char (*)[sizeof FIELD(path)]: "'text'", \
        nib_log_fn **: "'u32'", \
        nib_span *: "nib_span")
#define DESCRIBE(name, path, type) {name, offsetof(current, path), sizeof FIELD(path), type}
#define MEMBER(name) DESCRIBE(#name, name, TYPE_OF(name))
#define RENAMED(name, path) DESCRIBE(#name, path, TYPE_OF(path))
#define POINTER(name) DESCRIBE(#name, name, _Generic((const void *){FIELD(name)}, const void *: "'u32'"))
#define CHOICE(name, enumeration) DESCRIBE(#name, name, _Generic(FIELD(name), enumeration: #enumeration))
#define STRUCT(type, ...) \
    do { \
        typedef type current; \
        const member members[] = {__VA_ARGS__}; \
        print_struct(#type, sizeof(type), members, COUNT(members)); \
    } while (0)

_Static_assert(sizeof(void *) == sizeof(uint32_t) && sizeof(size_t) == sizeof(uint32_t), "addresses are read as u32");

static void print_base(void) {
    ENUM(nib_status, VALUE(NIB, OK), VALUE(NIB, BAD_ARGUMENT), VALUE(NIB, BAD_FILE), VALUE(NIB, UNSUPPORTED),
         VALUE(NIB, NO_MEMORY), VALUE(NIB, IO_ERROR), VALUE(NIB, NO_DEVICE), VALUE(NIB, DEVICE_LOST),
         VALUE(NIB, DRIVER_ERROR), VALUE(NIB, CONTEXT_FULL));
    ENUM(nib_log_level, VALUE(NIB_LOG, WARNING));
    STRUCT(nib_error, MEMBER(status), MEMBER(message));
    ENUM(nib_feature, VALUE(NIB_FEATURE, SUBGROUPS), VALUE(NIB_FEATURE, INTEGER_DOT), VALUE(NIB_FEATURE, F16));
    STRUCT(nib_span, MEMBER(buffer), MEMBER(offset), MEMBER(size));
    STRUCT(nib_gpu_options, MEMBER(struct_size), MEMBER(disabled_features), MEMBER(log));
    STRUCT(nib_gpu_info, POINTER(name), MEMBER(features));
    STRUCT(nib_webgpu_device, MEMBER(struct_size), POINTER(device));
}

// These members and values are the parameters and choices that the class Kernels offers.
static void print_products(void) {
    ENUM(nib_type, VALUE(NIB_TYPE, F32), VALUE(NIB_TYPE, F16), VALUE(NIB_TYPE, BF16), VALUE(NIB_TYPE, Q8_1),
         VALUE(NIB_TYPE, Q8_1_X4));
#define LAYOUT(suffix) VALUE(NIB_LAYOUT, suffix)
    ENUM(nib_layout, LAYOUT(F32), LAYOUT(F16), LAYOUT(BF16), LAYOUT(Q4_0), LAYOUT(Q4_1), LAYOUT(Q8_0), LAYOUT(Q4_K),
         LAYOUT(Q6_K), LAYOUT(EXECUTORCH), LAYOUT(W4A16), LAYOUT(Q5_0), LAYOUT(Q5_1), LAYOUT(Q2_K), LAYOUT(Q3_K),
         LAYOUT(Q5_K), LAYOUT(IQ4_NL), LAYOUT(IQ4_XS), LAYOUT(COMPRESSED), LAYOUT(COMPRESSED_ZEROS), LAYOUT(GPTQ_V1),
         LAYOUT(GPTQ_V2), LAYOUT(AWQ), LAYOUT(MLX), LAYOUT(TORCHAO_TILED), LAYOUT(TORCHAO_PLAIN),
         LAYOUT(TORCHAO_UNPACKED), LAYOUT(TORCHAO_INT8), LAYOUT(NBITS), LAYOUT(NBITS_ZEROS), LAYOUT(NBITS_FLOAT_ZEROS));
    STRUCT(nib_quantize_params, MEMBER(struct_size), MEMBER(x), MEMBER(y), MEMBER(count), CHOICE(y_type, nib_type));
    STRUCT(nib_weight_shape, MEMBER(struct_size), CHOICE(layout, nib_layout), MEMBER(rows), MEMBER(cols),
           MEMBER(group_size), CHOICE(scale_type, nib_type));
    STRUCT(nib_prepare_params, MEMBER(struct_size), POINTER(shape), MEMBER(data), MEMBER(scales), MEMBER(prepared),
           MEMBER(zeros), MEMBER(order));
    STRUCT(nib_linear_params, MEMBER(struct_size), POINTER(shape), MEMBER(prepared), MEMBER(x), MEMBER(y),
           CHOICE(x_type, nib_type), CHOICE(y_type, nib_type), MEMBER(m), MEMBER(batch), MEMBER(alpha), MEMBER(order));
    STRUCT(nib_matvec_params, MEMBER(struct_size), MEMBER(a), MEMBER(x), MEMBER(y), RENAMED(bias, bias[0]),
           RENAMED(second_bias, bias[1]), MEMBER(rows), MEMBER(cols), MEMBER(channels), MEMBER(batch),
           MEMBER(broadcast), MEMBER(a_offset), MEMBER(a_row_stride), MEMBER(a_channel_stride), MEMBER(a_batch_stride),
           MEMBER(x_offset), MEMBER(x_channel_stride), MEMBER(x_batch_stride), MEMBER(y_offset),
           MEMBER(y_batch_stride));
}

static void print_sorting(void) {
    ENUM(nib_key_type, VALUE(NIB_KEY, U32), VALUE(NIB_KEY, I32), VALUE(NIB_KEY, F32), VALUE(NIB_KEY, U64),
         VALUE(NIB_KEY, I64), VALUE(NIB_KEY, F64));
    ENUM(nib_sort_values, VALUE(NIB_VALUES, NONE), VALUE(NIB_VALUES, 32), VALUE(NIB_VALUES, 64),
         VALUE(NIB_VALUES, ARGSORT));
    STRUCT(nib_sort_params, MEMBER(struct_size), MEMBER(keys), MEMBER(values), MEMBER(scratch), MEMBER(gpu_count),
           MEMBER(count), MEMBER(rows), CHOICE(key_type, nib_key_type), CHOICE(value_type, nib_sort_values),
           MEMBER(first_bit), MEMBER(end_bit), MEMBER(descending));
    STRUCT(nib_histogram_params, MEMBER(struct_size), MEMBER(keys), MEMBER(counts), MEMBER(gpu_count), MEMBER(count),
           MEMBER(rows), CHOICE(key_type, nib_key_type), MEMBER(first_bit), MEMBER(end_bit));
    STRUCT(nib_top_k_params, MEMBER(struct_size), MEMBER(keys), MEMBER(top_keys), MEMBER(top_indices), MEMBER(scratch),
           MEMBER(count), MEMBER(rows), MEMBER(k), CHOICE(key_type, nib_key_type), MEMBER(smallest));
}

static void print_engine(void) {
    ENUM(nib_quant, VALUE(NIB_QUANT, Q4), VALUE(NIB_QUANT, Q8), VALUE(NIB_QUANT, NONE));
    STRUCT(nib_model_options, MEMBER(struct_size), CHOICE(quant, nib_quant), MEMBER(log), POINTER(source),
           MEMBER(skips_draft_head));
    ENUM(nib_draft, VALUE(NIB_DRAFT, NONE), VALUE(NIB_DRAFT, AUTO), VALUE(NIB_DRAFT, LOOKUP), VALUE(NIB_DRAFT, SELF));
    STRUCT(nib_model_info, POINTER(family), MEMBER(trained_context), MEMBER(weight_bytes), MEMBER(embedding_size),
           MEMBER(text_tokens), MEMBER(scores), MEMBER(generates));
    ENUM(nib_kv, VALUE(NIB_KV, F16), VALUE(NIB_KV, Q8));
    STRUCT(nib_context_options, MEMBER(struct_size), MEMBER(tokens), MEMBER(batch), MEMBER(sequence_tokens),
           MEMBER(adapters), MEMBER(embeds), MEMBER(is_deterministic), CHOICE(draft, nib_draft), CHOICE(kv, nib_kv));
    STRUCT(nib_adapter_options, MEMBER(struct_size), POINTER(source), MEMBER(is_polled));
    STRUCT(nib_embed_input, MEMBER(struct_size), POINTER(text), MEMBER(length), POINTER(second), MEMBER(second_length),
           POINTER(prompt), MEMBER(cuts));
    STRUCT(nib_generate_params, MEMBER(struct_size), MEMBER(repeat_penalty), MEMBER(temperature), MEMBER(top_k),
           MEMBER(top_p), MEMBER(min_p), MEMBER(seed), POINTER(stop_tokens), MEMBER(stop_count), MEMBER(max_tokens),
           POINTER(constraint), POINTER(biases), MEMBER(bias_count), POINTER(prediction), MEMBER(prediction_count));
    STRUCT(nib_logit_bias, MEMBER(token), MEMBER(value));
    STRUCT(nib_recommendation, MEMBER(temperature), MEMBER(top_k), MEMBER(top_p), MEMBER(min_p), MEMBER(repeat_penalty),
           POINTER(suppressed), MEMBER(suppressed_count));
    ENUM(nib_outcome, VALUE(NIB_OUTCOME, WAITING), VALUE(NIB_OUTCOME, TOKEN), VALUE(NIB_OUTCOME, STOP),
         VALUE(NIB_OUTCOME, LIMIT), VALUE(NIB_OUTCOME, COMPLETE));
    ENUM(nib_encode_flags, VALUE(NIB_ENCODE, ADD_SPECIAL));
}

static void print_chat(void) {
    STRUCT(nib_tool_call, MEMBER(struct_size), POINTER(id), POINTER(name), POINTER(arguments));
    STRUCT(nib_message, MEMBER(struct_size), POINTER(role), POINTER(content), MEMBER(content_length),
           POINTER(reasoning), POINTER(calls), MEMBER(call_count), POINTER(call_id), POINTER(name));
#define CONSTRAINT(suffix) VALUE(NIB_CONSTRAINT, suffix)
    ENUM(nib_constraint_kind, CONSTRAINT(SCHEMA), CONSTRAINT(JSON), CONSTRAINT(REGEX), CONSTRAINT(CHOICES),
         CONSTRAINT(GBNF));
    ENUM(nib_tool_choice, VALUE(NIB_TOOLS, AUTO), VALUE(NIB_TOOLS, NONE), VALUE(NIB_TOOLS, REQUIRED));
    ENUM(nib_thinking, VALUE(NIB_THINKING, ON), VALUE(NIB_THINKING, OFF));
    STRUCT(nib_chat_options, MEMBER(struct_size), POINTER(tools), POINTER(tool_name), POINTER(variables),
           CHOICE(tool_choice, nib_tool_choice), CHOICE(thinking, nib_thinking), POINTER(constraint_source),
           CHOICE(constraint, nib_constraint_kind), MEMBER(stop_count), POINTER(stops), POINTER(stop_lengths),
           MEMBER(one_call), MEMBER(continues), MEMBER(inline_reasoning), MEMBER(only_encodes));
    ENUM(nib_piece_kind, VALUE(NIB_PIECE, TEXT), VALUE(NIB_PIECE, REASONING));
    STRUCT(nib_piece, CHOICE(kind, nib_piece_kind), POINTER(text), MEMBER(length), POINTER(call));
}

// What module/host_*.js take and give.
static void print_hosts(void) {
    printf("export const NIB_WG_PARAMS_BINDING = %d;\n", NIB_WG_PARAMS_BINDING);
    STRUCT(nib_wg_description, MEMBER(max_binding_bytes), MEMBER(max_buffer_bytes), MEMBER(alignment),
           MEMBER(max_invocations), MEMBER(max_shared_bytes), MEMBER(max_workgroups), MEMBER(max_bindings),
           MEMBER(features), MEMBER(subgroup_size), MEMBER(vendor), MEMBER(is_software), MEMBER(device_count),
           MEMBER(name), MEMBER(driver));
    ENUM(nib_wg_kind, VALUE(NIB_WG, STORAGE), VALUE(NIB_WG, UNIFORM), VALUE(NIB_WG, MAILBOX));
    STRUCT(nib_wg_source, POINTER(name), POINTER(text), MEMBER(bound), MEMBER(writable), MEMBER(program));
    ENUM(nib_wg_verb, VALUE(NIB_WG, DISPATCH));
    STRUCT(nib_wg_op, MEMBER(verb), MEMBER(first), MEMBER(second), RENAMED(x, numbers[0]), RENAMED(y, numbers[1]),
           RENAMED(z, numbers[2]));

    ENUM(nib_json_kind, VALUE(NIB_JSON, NULL), VALUE(NIB_JSON, BOOL), VALUE(NIB_JSON, NUMBER), VALUE(NIB_JSON, STRING),
         VALUE(NIB_JSON, ARRAY), VALUE(NIB_JSON, OBJECT));
    STRUCT(nib_json_member, POINTER(key), MEMBER(key_length), POINTER(value), POINTER(cursor));
    STRUCT(nib_chars, POINTER(bytes), MEMBER(length));
    STRUCT(nib_match, MEMBER(found), MEMBER(start), MEMBER(end));
    ENUM(nib_normal_form, VALUE(NIB, NFC), VALUE(NIB, NFD), VALUE(NIB, NFKC), VALUE(NIB, NFKD));
    ENUM(nib_unicode_category, VALUE(NIB, UPPER_LETTER), VALUE(NIB, LOWER_LETTER), VALUE(NIB, TITLE_LETTER),
         VALUE(NIB, MODIFIER_LETTER), VALUE(NIB, OTHER_LETTER), VALUE(NIB, DECIMAL_DIGIT), VALUE(NIB, OTHER_NUMBER),
         VALUE(NIB, MODIFIER), VALUE(NIB, FORMAT_CONTROL), VALUE(NIB, INVISIBLE), VALUE(NIB, OTHER_VISIBLE));
    ENUM(nib_unicode_role, VALUE(NIB, NONSPACING_MARK), VALUE(NIB, OTHER_MARK), VALUE(NIB, PUNCTUATION),
         VALUE(NIB, CONTROL_CHARACTER), VALUE(NIB, OTHER_CHARACTER));
}

int main(void) {
    puts("// The sizes, offsets and enum values of nibble.wasm. The build makes this file.");
    print_base();
    print_products();
    print_sorting();
    print_engine();
    print_chat();
    print_hosts();
    return 0;
}
