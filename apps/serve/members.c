#include "serve/members.h"

#include <string.h>

#include "common/cli.h"

enum { IN_REQUEST = IN_CHAT | IN_COMPLETION };

// Is given the member's value, and the object that has it.
typedef bool value_test(json_object *value, json_object *object);

static bool is_number(json_object *value, double number) {
    return (json_object_is_type(value, json_type_int) || json_object_is_type(value, json_type_double)) &&
           json_object_get_double(value) == number;
}

static bool is_zero(json_object *value, json_object *object) {
    (void)object;
    return is_number(value, 0);
}

static bool is_one(json_object *value, json_object *object) {
    (void)object;
    return is_number(value, 1);
}

static bool is_true(json_object *value, json_object *object) {
    (void)object;
    return json_object_is_type(value, json_type_boolean) && json_object_get_boolean(value);
}

// Or false.
static bool is_empty(json_object *value, json_object *object) {
    (void)object;
    if (json_object_is_type(value, json_type_object))
        return json_object_object_length(value) == 0;
    if (json_object_is_type(value, json_type_array))
        return json_count_items(value) == 0;
    return json_is_text(value, "") ||
           (json_object_is_type(value, json_type_boolean) && !json_object_get_boolean(value));
}

static bool forces_no_call(json_object *value, json_object *object) {
    (void)object;
    return json_is_text(value, "none") || json_is_text(value, "auto");
}

static bool offers_no_tool(json_object *value, json_object *object) {
    return is_empty(value, object) || json_is_text(json_object_object_get(object, "tool_choice"), "none");
}

static bool offers_no_function(json_object *value, json_object *object) {
    return is_empty(value, object) || json_is_text(json_object_object_get(object, "function_call"), "none");
}

static bool is_disabled(json_object *value, json_object *object) {
    (void)object;
    return json_is_text(value, "disabled");
}

// There is never any of it, and clients ask for it unbidden.
static bool is_encrypted_reasoning(json_object *value, json_object *object) {
    return is_empty(value, object) ||
           (json_count_items(value) == 1 && json_is_text(json_get_item(value, 0), "reasoning.encrypted_content"));
}

static bool is_only_text(json_object *value, json_object *object) {
    (void)object;
    return json_count_items(value) == 1 && json_is_text(json_get_item(value, 0), "text");
}

static bool is_none(json_object *value, json_object *object) {
    (void)object;
    return json_is_text(value, "none");
}

static bool is_medium(json_object *value, json_object *object) {
    (void)object;
    return json_is_text(value, "medium");
}

// Beside OpenAI's own names, these are the ones that clients of llama.cpp, vLLM and Ollama send.
static const struct {
    const char *names; // with spaces between them
    unsigned places;
    value_test *asks_for_nothing; // NULL if any value passes
} members[] = {
    // Those that nibble reads.
    {"temperature top_p top_k min_p seed presence_penalty frequency_penalty repeat_penalty repetition_penalty "
     "repeat_last_n max_tokens max_completion_tokens n_predict stop stop_token_ids ignore_eos logprobs stream "
     "stream_options n logit_bias response_format json_schema grammar structured_outputs guided_json guided_regex "
     "guided_choice guided_grammar",
     IN_REQUEST},
    {"messages top_logprobs add_generation_prompt continue_final_message tools tool_choice reasoning_effort "
     "chat_template_kwargs",
     IN_CHAT},
    {"prompt add_special_tokens echo", IN_COMPLETION},
    {"role content refusal reasoning reasoning_content tool_calls tool_call_id name", IN_MESSAGE},
    {"input instructions max_output_tokens temperature top_p stream tools tool_choice parallel_tool_calls text "
     "reasoning",
     IN_RESPONSES},
    {"messages system max_tokens temperature top_p top_k stream stop_sequences tools tool_choice thinking "
     "output_config "
     "output_format",
     IN_ANTHROPIC},

    // Those that change no answer.
    {"model user metadata store service_tier safety_identifier prompt_cache_key prompt_cache_retention prediction "
     "cache_prompt parallel_tool_calls request_id id_slot keep_alive timings_per_token return_progress "
     "reasoning_format",
     IN_REQUEST | IN_RESPONSES | IN_ANTHROPIC},
    {"stream_options cache_control", IN_RESPONSES | IN_ANTHROPIC},
    {"id annotations parsed cache_control provider_specific_fields", IN_MESSAGE},
    // These only tune samplers that a later row keeps switched off.
    {"mirostat_tau mirostat_eta dynatemp_exponent xtc_threshold dry_base dry_allowed_length dry_penalty_last_n "
     "dry_sequence_breakers",
     IN_REQUEST},

    // Those that nibble lacks, and takes only at the value that switches them off.
    {"best_of typical_p tfs_z length_penalty", IN_REQUEST, is_one},
    {"min_tokens n_probs top_a min_keep mirostat dynatemp_range xtc_probability dry_multiplier", IN_REQUEST, is_zero},
    {"top_logprobs", IN_COMPLETION | IN_RESPONSES, is_zero},
    {"skip_special_tokens spaces_between_special_tokens", IN_REQUEST, is_true},
    {"echo suffix bad_words use_beam_search include_stop_str_in_output continue_final_message "
     "chat_template_kwargs",
     IN_REQUEST, is_empty},
    {"add_special_tokens", IN_CHAT, is_empty},
    {"background", IN_RESPONSES, is_empty},
    {"include", IN_RESPONSES, is_encrypted_reasoning},
    {"truncation", IN_RESPONSES, is_disabled},
    {"tool_choice function_call", IN_REQUEST, forces_no_call},
    {"tools", IN_REQUEST, offers_no_tool},
    {"functions", IN_REQUEST, offers_no_function},
    {"modalities", IN_REQUEST, is_only_text},
    {"reasoning_effort", IN_REQUEST, is_none},
    {"verbosity", IN_REQUEST, is_medium},
};

static bool is_among(const char *name, const char *names) {
    for (size_t length; *names; names += length + (names[length] == ' ')) {
        length = strcspn(names, " ");
        if (strncmp(names, name, length) == 0 && !name[length])
            return true;
    }
    return false;
}

static bool is_taken(const char *name, json_object *value, json_object *object, member_place place) {
    for (size_t i = 0; i < COUNT(members); i++)
        if (members[i].places & place && is_among(name, members[i].names))
            return !members[i].asks_for_nothing || members[i].asks_for_nothing(value, object);
    return false;
}

bool members_check(json_object *object, member_place place, refusal *why) {
    if (!json_object_is_type(object, json_type_object))
        return true;
    for (struct lh_entry *entry = lh_table_head(json_object_get_object(object)); entry; entry = lh_entry_next(entry)) {
        const char *name = lh_entry_k(entry);
        json_object *value = lh_entry_v(entry);
        if (value && !is_taken(name, value, object, place)) { // a null asks for nothing, whatever its name
            refuse(why, BAD_REQUEST, name, "nibble does not support '%.60s', or not with that value", name);
            why->code = "unsupported_parameter";
            return false;
        }
    }
    return true;
}
