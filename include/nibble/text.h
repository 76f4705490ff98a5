// Text to tokens and back, and a model's chat format. Needs no GPU.
//
// A nib_tokenizer never changes once open, so any number of threads may use one. A nib_decoder belongs to one thread
// at a time.
#ifndef NIBBLE_TEXT_H
#define NIBBLE_TEXT_H

#include "source.h"

typedef struct nib_tokenizer nib_tokenizer;
typedef struct nib_decoder nib_decoder;

typedef uint32_t nib_token;

// `path` is a GGUF file or a Hugging Face folder, in UTF-8.
NIB_API nib_status nib_tokenizer_open(const char *path, nib_tokenizer **tokenizer, nib_error *err);
NIB_API void nib_tokenizer_close(nib_tokenizer *tokenizer);

// The same for a path in `source`, which is NULL for the disk.
NIB_API nib_status nib_tokenizer_open_from(const nib_source *source, const char *path, nib_tokenizer **tokenizer,
                                           nib_error *err);

// Calls `log` with a warning for each fault in the tokenizer's files that opening made up for. Most files have none.
NIB_API void nib_tokenizer_log_warnings(const nib_tokenizer *tokenizer, nib_log_fn *log, void *log_user);

typedef enum nib_encode_flags {
    NIB_ENCODE_ADD_SPECIAL = 1,   // add what the model expects around a plain text, such as a beginning token
    NIB_ENCODE_PARSE_SPECIAL = 2, // turn the spellings of control tokens into those tokens: only for trusted text
} nib_encode_flags;

// Encodes `length` bytes of UTF-8. Free *tokens with nib_free.
NIB_API nib_status nib_encode(const nib_tokenizer *tokenizer, const char *text, size_t length, uint32_t flags,
                              nib_token **tokens, size_t *count, nib_error *err);

// What an encoder takes in one pass: a text, or a pair such as a cross-encoder's question and passage.
typedef struct nib_input {
    size_t struct_size;
    const char *text; // UTF-8
    size_t length;
    const char *second; // NULL unless it is a pair
    size_t second_length;
    uint32_t flags; // of nib_encode_flags; the special tokens are always added
    // Cuts tokens off the end until the count is at most this; 0 means never. The special tokens stay. Of a pair the
    // longer text is cut first, as with "longest_first" in transformers.
    size_t most_tokens;
} nib_input;

// Later releases may add members at the end.
typedef struct nib_encoded_input {
    const nib_token *tokens;
    size_t count;
    size_t second_start; // the tokens from here on have token type 1. It is `count` if none has, as in RoBERTa's pairs
    size_t uncut_count;  // what `count` would be with no most_tokens
} nib_encoded_input;

// Free *encoded, and with it its tokens, with nib_free.
NIB_API nib_status nib_encode_input(const nib_tokenizer *tokenizer, const nib_input *input, nib_encoded_input **encoded,
                                    nib_error *err);

// Its texts are UTF-8 that ends in NUL.
typedef struct nib_tool_call {
    size_t struct_size; // also the stride of an array of calls
    const char *id;     // may be NULL
    const char *name;
    const char *arguments; // a JSON object
} nib_tool_call;

typedef struct nib_message {
    size_t struct_size;    // also the stride of an array of messages
    const char *role;      // "system", "user", "assistant", or "tool" for a call's result
    const char *content;   // UTF-8
    size_t content_length; // in bytes, for a content that may hold NUL; 0 means up to its first NUL
    // Any of the rest may be NULL.
    const char *reasoning; // the assistant's, as are the calls
    const nib_tool_call *calls;
    size_t call_count;
    const char *call_id, *name; // of the call, and the tool, whose result it is
} nib_message;

typedef enum nib_chat_flags {
    NIB_CHAT_NO_REPLY = 1, // leave out the opening of the assistant's next turn
} nib_chat_flags;

// Encodes a conversation with the model's chat template. A message's text never becomes a control token.
// NIB_UNSUPPORTED if the model has no template. Free *tokens with nib_free. For tools and more, see chat.h.
NIB_API nib_status nib_encode_chat(const nib_tokenizer *tokenizer, const nib_message *messages, size_t message_count,
                                   uint32_t flags, nib_token **tokens, size_t *count, nib_error *err);

// The same two, for a text that has to fit a context and may be far too long. They give NIB_CONTEXT_FULL as soon as it
// is plain that there are more than `most_tokens`, so merging takes no more time and memory than that many tokens can
// need. A word is judged by its length, as if the vocabulary had all its characters. 0 means no limit.
NIB_API nib_status nib_encode_at_most(const nib_tokenizer *tokenizer, const char *text, size_t length, uint32_t flags,
                                      size_t most_tokens, nib_token **tokens, size_t *count, nib_error *err);
NIB_API nib_status nib_encode_chat_at_most(const nib_tokenizer *tokenizer, const nib_message *messages,
                                           size_t message_count, uint32_t flags, size_t most_tokens, nib_token **tokens,
                                           size_t *count, nib_error *err);

// The tokens with which the model ends a reply. The array lives as long as the tokenizer.
NIB_API const nib_token *nib_tokenizer_end_tokens(const nib_tokenizer *tokenizer, size_t *count);

// What the model's files recommend for nib_generate_params. A value that they do not give is negative. Later releases
// may add members at the end.
typedef struct nib_recommendation {
    float temperature, top_k, top_p, min_p, repeat_penalty;
    const nib_token *suppressed; // never to be drawn
    size_t suppressed_count;
} nib_recommendation;

NIB_API const nib_recommendation *nib_tokenizer_recommendation(const nib_tokenizer *tokenizer);

// How a control token is spelled, or NULL for any other. It does not end in NUL, and lives as long as the tokenizer.
NIB_API const char *nib_tokenizer_control(const nib_tokenizer *tokenizer, nib_token token, size_t *length);

// A decoder turns a stream of tokens into text, holding back a character until all its bytes have come. Control tokens
// and ids outside the vocabulary give no text; bytes that form no character give U+FFFD. The tokenizer must outlive it.
NIB_API nib_status nib_decoder_create(const nib_tokenizer *tokenizer, nib_decoder **decoder, nib_error *err);
NIB_API void nib_decoder_destroy(nib_decoder *decoder);

// Some models drop a space at the start of a text. To decode what continues a prompt, push the prompt's tokens first.
// Both return valid UTF-8, possibly empty, that ends in NUL and lasts until the next call. `length` may be NULL.
// nib_decoder_flush gives what was held back, and readies the decoder for a new text.
NIB_API const char *nib_decoder_push(nib_decoder *decoder, nib_token token, size_t *length);
NIB_API const char *nib_decoder_flush(nib_decoder *decoder, size_t *length);

// Ends the text before the first stop string that comes after this call, so push a prompt first. Text that may begin
// one is held back. A stop may hold a control token's whole spelling, as "<|im_start|>user" does, and then matches that
// token. A decoder takes up to 64 stops, each of 1 to 1,024 bytes of UTF-8, and keeps them for every later text.
NIB_API nib_status nib_decoder_add_stop(nib_decoder *decoder, const char *text, size_t length, nib_error *err);

// Whether a stop string has come. From then until nib_decoder_flush, tokens give no text.
NIB_API bool nib_decoder_stopped(const nib_decoder *decoder);

// A token's own bytes, which need not be whole characters. They last until the next call, and change no state.
NIB_API const char *nib_decoder_bytes(nib_decoder *decoder, nib_token token, size_t *length);

#endif
