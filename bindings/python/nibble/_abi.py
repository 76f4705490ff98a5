"""The part of include/nibble/ that the package uses, under the same names. tests/python compares the two."""

import operator
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_float,
    c_int,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
    sizeof,
)
from enum import IntEnum
from typing import Any


class Status(IntEnum):
    """The kind of an error."""

    OK = 0
    BAD_ARGUMENT = 1
    BAD_FILE = 2
    UNSUPPORTED = 3
    NO_MEMORY = 4
    IO_ERROR = 5
    NO_DEVICE = 6
    DEVICE_LOST = 7
    DRIVER_ERROR = 8
    CONTEXT_FULL = 9


class Layout(IntEnum):
    """How a weight matrix is stored. docs/kernels.md gives each one's arrays."""

    F32 = 1
    F16 = 2
    BF16 = 3
    Q4_0 = 4
    Q4_1 = 5
    Q8_0 = 6
    Q4_K = 7
    Q6_K = 8
    EXECUTORCH = 9
    W4A16 = 10
    Q5_0 = 11
    Q5_1 = 12
    Q2_K = 13
    Q3_K = 14
    Q5_K = 15
    IQ4_NL = 16
    IQ4_XS = 17
    COMPRESSED = 18
    COMPRESSED_ZEROS = 19
    GPTQ_V1 = 20
    GPTQ_V2 = 21
    AWQ = 22
    MLX = 23
    TORCHAO_TILED = 24
    TORCHAO_PLAIN = 25
    TORCHAO_UNPACKED = 26
    TORCHAO_INT8 = 27
    NBITS = 28
    NBITS_ZEROS = 29
    NBITS_FLOAT_ZEROS = 30
    MXFP4 = 31
    NVFP4 = 32
    MXFP4_ARRAYS = 33
    NVFP4_ARRAYS = 34
    NF4 = 35
    FP8 = 36
    MLX_8 = 37
    GPTQ_V1_8 = 38
    GPTQ_V2_8 = 39


def enum(name: str, members: str) -> Any:
    return IntEnum(name, members, start=0)


Backend = enum("Backend", "AUTO VULKAN WEBGPU")
Constraint = enum("Constraint", "NONE SCHEMA JSON REGEX CHOICES GBNF")
Draft = enum("Draft", "NONE AUTO LOOKUP SELF")
Key = enum("Key", "U32 I32 F32 U64 I64 F64")
Kv = enum("Kv", "AUTO F16 Q8")
Outcome = enum("Outcome", "IDLE WAITING TOKEN STOP LIMIT FULL")
Piece = enum("Piece", "TEXT REASONING CALL")
Quant = enum("Quant", "AUTO Q4 Q8 NONE")
Thinking = enum("Thinking", "USUAL ON OFF")
Tools = enum("Tools", "AUTO NONE REQUIRED")
Type = enum("Type", "F32 F16 BF16")
Values = enum("Values", "NONE 32 64 ARGSORT")
NIB_LOG_WARNING = 1

nib_log_fn = CFUNCTYPE(None, c_void_p, c_int, c_char_p)


class Struct(Structure):
    """Sets its own struct_size, and refuses the numbers that ctypes would wrap around."""

    def __init__(self, **members: Any) -> None:
        kinds = {field[0]: field[1] for field in self._fields_}
        for name, value in members.items():
            end = 1 << 8 * sizeof(kinds[name])
            if kinds[name] in (c_uint32, c_uint64) and not 0 <= operator.index(value) < end:
                raise ValueError(f"{name} is {value}, needs to be from 0 to {end - 1}")
        if "struct_size" in kinds:
            members["struct_size"] = sizeof(self)
        super().__init__(**members)


def struct(name: str, /, **members: Any) -> Any:
    return type(name, (Struct,), {"_fields_": list(members.items())})


nib_error = struct("nib_error", status=c_int, message=c_char * 508)
nib_gpu_options = struct(
    "nib_gpu_options",
    struct_size=c_size_t,
    backend=c_int,
    device=c_uint32,
    disabled_features=c_uint32,
    max_invocations=c_uint32,
    max_shared_bytes=c_uint32,
    max_workgroups=c_uint32,
    max_binding_bytes=c_uint64,
    max_buffer_bytes=c_uint64,
    max_memory_bytes=c_uint64,
    log=nib_log_fn,
    log_user=c_void_p,
    logs_statistics=c_bool,
    forbids_host_memory=c_bool,
    tuning=c_char_p,
)
nib_gpu_info = struct(
    "nib_gpu_info",
    name=c_char_p,
    driver=c_char_p,
    backend=c_int,
    device_count=c_uint32,
    features=c_uint32,
    unbuilt_features=c_uint32,
    subgroup_size=c_uint32,
    span_alignment=c_uint32,
    max_invocations=c_uint32,
    max_shared_bytes=c_uint32,
    max_workgroups=c_uint32,
    max_binding_bytes=c_uint64,
    max_buffer_bytes=c_uint64,
    memory_bytes=c_uint64,
    is_software=c_bool,
    tuning=c_char_p,
)
nib_span = struct("nib_span", buffer=c_uint64, offset=c_uint64, size=c_uint64)
nib_sort_params = struct(
    "nib_sort_params",
    struct_size=c_size_t,
    keys=nib_span,
    values=nib_span,
    scratch=nib_span,
    gpu_count=nib_span,
    count=c_uint64,
    rows=c_uint32,
    key_type=c_int,
    value_type=c_int,
    first_bit=c_uint32,
    end_bit=c_uint32,
    descending=c_bool,
)
nib_weight_shape = struct(
    "nib_weight_shape",
    struct_size=c_size_t,
    layout=c_int,
    rows=c_uint32,
    cols=c_uint32,
    group_size=c_uint32,
    scale_type=c_int,
)
nib_prepare_params = struct(
    "nib_prepare_params",
    struct_size=c_size_t,
    shape=POINTER(nib_weight_shape),
    data=nib_span,
    scales=nib_span,
    prepared=nib_span,
    zeros=nib_span,
    order=nib_span,
)
nib_linear_params = struct(
    "nib_linear_params",
    struct_size=c_size_t,
    shape=POINTER(nib_weight_shape),
    prepared=nib_span,
    x=nib_span,
    y=nib_span,
    x_type=c_int,
    y_type=c_int,
    m=c_uint32,
    batch=c_uint32,
    alpha=c_float,
    order=nib_span,
    allows_f16_operands=c_bool,
)
nib_model_options = struct(
    "nib_model_options",
    struct_size=c_size_t,
    quant=c_int,
    log=nib_log_fn,
    log_user=c_void_p,
    per_layer_in_file=c_bool,
    source=c_void_p,
    spare_bytes=c_uint64,
    skips_draft_head=c_bool,
)
nib_model_info = struct(
    "nib_model_info",
    family=c_char_p,
    layers=c_uint32,
    width=c_uint32,
    vocabulary=c_uint32,
    trained_context=c_uint32,
    weight_bytes=c_uint64,
    cache_bytes_per_token=c_uint64,
    embedding_size=c_uint32,
    text_tokens=c_uint32,
    scores=c_bool,
    generates=c_bool,
)
nib_context_options = struct(
    "nib_context_options",
    struct_size=c_size_t,
    tokens=c_uint32,
    sequences=c_uint32,
    batch=c_uint32,
    profile=c_bool,
    sequence_tokens=c_uint32,
    reuses_prefixes=c_bool,
    is_sliced=c_bool,
    adapters=c_uint32,
    embeds=c_bool,
    is_deterministic=c_bool,
    prefers_int8=c_bool,
    draft=c_int,
    draft_model=c_void_p,
    kv=c_int,
)
nib_logit_bias = struct("nib_logit_bias", token=c_uint32, value=c_float)
nib_generate_params = struct(
    "nib_generate_params",
    struct_size=c_size_t,
    repeat_penalty=c_float,
    repeat_window=c_uint32,
    temperature=c_float,
    top_k=c_uint32,
    top_p=c_float,
    min_p=c_float,
    seed=c_uint64,
    stop_tokens=POINTER(c_uint32),
    stop_count=c_uint32,
    max_tokens=c_uint32,
    presence_penalty=c_float,
    frequency_penalty=c_float,
    resumed=c_uint32,
    alternatives=c_uint32,
    logprobs=c_bool,
    constraint=c_void_p,
    biases=POINTER(nib_logit_bias),
    bias_count=c_uint32,
    prompt_logprobs=c_bool,
    prediction=POINTER(c_uint32),
    prediction_count=c_uint32,
)
nib_recommendation = struct(
    "nib_recommendation",
    temperature=c_float,
    top_k=c_float,
    top_p=c_float,
    min_p=c_float,
    repeat_penalty=c_float,
    suppressed=POINTER(c_uint32),
    suppressed_count=c_size_t,
)
nib_tool_call = struct("nib_tool_call", struct_size=c_size_t, id=c_char_p, name=c_char_p, arguments=c_char_p)
nib_message = struct(
    "nib_message",
    struct_size=c_size_t,
    role=c_char_p,
    content=c_char_p,
    content_length=c_size_t,
    reasoning=c_char_p,
    calls=POINTER(nib_tool_call),
    call_count=c_size_t,
    call_id=c_char_p,
    name=c_char_p,
)
nib_chat_options = struct(
    "nib_chat_options",
    struct_size=c_size_t,
    tools=c_char_p,
    tool_name=c_char_p,
    variables=c_char_p,
    tool_choice=c_int,
    thinking=c_int,
    constraint_source=c_char_p,
    constraint=c_int,
    stop_count=c_uint32,
    stops=POINTER(c_char_p),
    stop_lengths=POINTER(c_size_t),
    most_tokens=c_size_t,
    one_call=c_bool,
    continues=c_bool,
    no_reply=c_bool,
    inline_reasoning=c_bool,
    only_encodes=c_bool,
)
nib_piece = struct("nib_piece", kind=c_int, text=c_void_p, length=c_size_t, call=POINTER(nib_tool_call))
nib_turn = struct("nib_turn", prompt_tokens=c_size_t, kept_tokens=c_size_t, reply_tokens=c_size_t)
nib_embed_input = struct(
    "nib_embed_input",
    struct_size=c_size_t,
    text=c_char_p,
    length=c_size_t,
    second=c_char_p,
    second_length=c_size_t,
    prompt=c_char_p,
    tokens=POINTER(c_uint32),
    token_count=c_size_t,
    cuts=c_bool,
)

# Each function's result and then its parameters. Those that can fail end with a pointer to an error.
pointer = c_void_p
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "nib_version": (c_char_p,),
    "nib_free": (None, pointer),
    "nib_gpu_open": (c_int, pointer, pointer, pointer),
    "nib_gpu_close": (None, pointer),
    "nib_gpu_get_info": (POINTER(nib_gpu_info), pointer),
    "nib_gpu_write": (c_int, pointer, nib_span, pointer, c_size_t, pointer),
    "nib_gpu_read": (c_int, pointer, nib_span, pointer, c_size_t, pointer),
    "nib_buffer_create": (c_int, pointer, c_uint64, pointer, pointer),
    "nib_buffer_destroy": (None, pointer),
    "nib_buffer_span": (nib_span, pointer),
    "nib_cmd_create": (c_int, pointer, pointer, pointer),
    "nib_cmd_destroy": (None, pointer),
    "nib_cmd_submit": (c_int, pointer, pointer),
    "nib_cmd_wait": (c_int, pointer, pointer),
    "nib_sort_scratch_size": (c_int, pointer, pointer, pointer, pointer),
    "nib_cmd_sort": (c_int, pointer, pointer, pointer),
    "nib_weight_size": (c_int, pointer, pointer, pointer),
    "nib_weight_order": (c_int, pointer, pointer, pointer, pointer),
    "nib_cmd_prepare_weight": (c_int, pointer, pointer, pointer),
    "nib_cmd_linear": (c_int, pointer, pointer, pointer),
    "nib_loading_start": (c_int, pointer, pointer, pointer, pointer, pointer),
    "nib_loading_poll": (c_int, pointer, pointer, pointer, pointer),
    "nib_loading_destroy": (None, pointer),
    "nib_model_close": (None, pointer),
    "nib_model_get_info": (POINTER(nib_model_info), pointer),
    "nib_tokenizer_open": (c_int, pointer, pointer, pointer),
    "nib_tokenizer_close": (None, pointer),
    "nib_tokenizer_log_warnings": (None, pointer, nib_log_fn, pointer),
    "nib_tokenizer_recommendation": (POINTER(nib_recommendation), pointer),
    "nib_encode": (c_int, pointer, pointer, c_size_t, c_uint32, pointer, pointer, pointer),
    "nib_context_create": (c_int, pointer, pointer, pointer, pointer),
    "nib_context_destroy": (None, pointer),
    "nib_context_poll": (c_int, pointer, pointer, pointer),
    "nib_embed_add": (c_int, pointer, pointer, pointer, pointer, pointer),
    "nib_embed_take": (c_int, pointer, pointer, c_size_t, pointer, pointer),
    "nib_embed_clear": (None, pointer),
    "nib_sequence_create": (c_int, pointer, pointer, pointer),
    "nib_adapter_open": (c_int, pointer, pointer, pointer, pointer, pointer),
    "nib_adapter_close": (None, pointer),
    "nib_sequence_set_adapter": (c_int, pointer, pointer, c_float, pointer),
    "nib_sequence_save": (c_int, pointer, pointer),
    "nib_sequence_restore": (c_int, pointer, pointer, c_size_t, pointer, pointer),
    "nib_sequence_is_transferring": (c_bool, pointer),
    "nib_sequence_take_state": (c_int, pointer, pointer, pointer, pointer),
    "nib_conversation_create": (c_int, pointer, pointer, pointer, pointer),
    "nib_conversation_destroy": (None, pointer),
    "nib_conversation_add": (c_int, pointer, pointer, pointer),
    "nib_conversation_truncate": (None, pointer, c_size_t),
    "nib_conversation_reply": (c_int, pointer, pointer, pointer, pointer),
    "nib_conversation_take": (c_int, pointer, pointer, pointer, pointer),
    "nib_conversation_turn": (POINTER(nib_turn), pointer),
}
