// Programs and their bindings, within WebGPU's rules: a dispatch may not both write a buffer and bind it read-only, and
// its writable bindings may not overlap.
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gpu/webgpu/device.h"

// A variant has a byte for each binding: the first that has the same buffer, and a flag.
enum { FIRST_SHARER = 7, WHOLE_QUADS = 8 };

#ifdef __EMSCRIPTEN__
enum { IN_BROWSER = 1 };
#else
enum { IN_BROWSER = 0 };
#endif

bool nib_wg_choose_variant(const nib_gpu *gpu, const nib_span *spans, nib_pipeline_key *key) {
    for (uint64_t i = 0; i < NIB_MAX_BINDINGS; i++) {
        uint64_t first = 0;
        while (first < i && !(spans[i].size && spans[first].size && spans[first].buffer == spans[i].buffer))
            first++;
        key->variant |= (first | (spans[i].size % 16 == 0 ? WHOLE_QUADS : 0)) << 8 * i;
    }
    key->features = gpu->info.features;
    key->common.subgroup = gpu->info.subgroup_size ? gpu->info.subgroup_size : 1;
    return key->shader->wgsl != NULL;
}

static nib_status expand(const nib_pipeline_key *key, nib_wgsl *wgsl, nib_error *err) {
    uint8_t buffers[NIB_MAX_BINDINGS];
    uint32_t whole_quads = 0;
    for (uint32_t i = 0; i < NIB_MAX_BINDINGS; i++) {
        buffers[i] = key->variant >> 8 * i & FIRST_SHARER;
        whole_quads |= key->variant >> 8 * i & WHOLE_QUADS ? 1U << i : 0;
    }
    const nib_wgsl_constant facts[] = {
        NIB_WGSL_CONSTANT("INTEGER_DOT", (key->features & NIB_FEATURE_INTEGER_DOT) != 0),
        NIB_WGSL_CONSTANT("HAS_F16", (key->features & NIB_FEATURE_F16) != 0),
        NIB_WGSL_CONSTANT("IN_BROWSER", IN_BROWSER),
        NIB_WGSL_CONSTANT("WHOLE_QUADS", whole_quads),
        {0},
    };
    nib_status status = nib_wgsl_expand(key->shader->wgsl, key->constants, facts, buffers, wgsl, err);
    if (status)
        nib_error_prefix(err, "shader %s", key->shader->name);
    return status;
}

void nib_wg_free_programs(nib_wg *wg, const nib_wg_program *kept) {
    while (wg->programs != kept) {
        nib_wg_program *program = wg->programs;
        wg->programs = program->next;
        nib_wg_release(wg->host, NIB_WG_PROGRAM, program->handle);
        free(program->wgsl.text);
        free(program);
    }
}

// Adds a program, still to be compiled, unless there is one with the same text.
static nib_status find_program(nib_wg *wg, const nib_pipeline *pipeline, nib_wg_source *sources, size_t *source_count,
                               uint64_t *handle, nib_error *err) {
    nib_wgsl wgsl;
    NIB_TRY(expand(&pipeline->key, &wgsl, err));
    nib_wg_program *program = wg->programs;
    while (program && strcmp(program->wgsl.text, wgsl.text) != 0)
        program = program->next;
    if (program) {
        free(wgsl.text);
    } else {
        program = NIB_NEW(nib_wg_program, 1);
        if (!program) {
            free(wgsl.text);
            return nib_out_of_memory(err);
        }
        *program = (nib_wg_program){wgsl, .next = wg->programs};
        wg->programs = program;
        sources[(*source_count)++] = (nib_wg_source){pipeline->key.shader->name, wgsl.text, wgsl.bound, wgsl.writable};
    }
    *handle = (uintptr_t)program;
    return NIB_OK;
}

nib_status nib_wg_compile(nib_gpu *gpu, nib_pipeline **pipelines, size_t count, nib_error *err) {
    nib_wg *wg = nib_wg_of(gpu);
    const nib_wg_program *before = wg->programs;
    nib_wg_source *sources = NIB_NEW(nib_wg_source, count);
    size_t source_count = 0;
    uint64_t *handles = NIB_NEW(uint64_t, count);
    nib_status status = sources && handles ? NIB_OK : nib_out_of_memory(err);
    for (size_t i = 0; i < count && !status; i++)
        status = find_program(wg, pipelines[i], sources, &source_count, &handles[i], err);
    if (!status)
        status = nib_wg_create_programs(wg->host, sources, source_count, err);
    if (status)
        nib_wg_free_programs(wg, before);
    for (nib_wg_program *program = wg->programs; program != before; program = program->next)
        program->handle = sources[--source_count].program;
    for (size_t i = 0; i < count && !status; i++)
        pipelines[i]->handle = handles[i];
    free(handles);
    free(sources);
    return status;
}

static bool overlap(nib_span a, nib_span b) {
    return a.buffer == b.buffer && a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

// Planners give a shader that reads and writes one span that span twice. The WGSL uses the one that it declares first.
nib_status nib_wg_bind(nib_wg *wg, const nib_dispatch *dispatch, nib_span params, nib_wg_op *op, nib_error *err) {
    const nib_wg_program *program = (void *)(uintptr_t)dispatch->pipeline->handle; // NOLINT(performance-no-int-to-ptr)
    const nib_wgsl *wgsl = &program->wgsl;
    nib_span spans[NIB_MAX_BINDINGS + 1] = {[NIB_WG_PARAMS_BINDING] = params};
    for (size_t i = 0; i < wgsl->binding_count; i++) {
        uint32_t index = wgsl->bindings[i];
        bool writable = wgsl->writable >> index & 1;
        nib_span span = dispatch->spans[index];
        for (size_t j = 0; j < i && writable && span.size; j++) {
            nib_span other = spans[wgsl->bindings[j]];
            if (wgsl->written >> wgsl->bindings[j] & 1 && memcmp(&span, &other, sizeof span) == 0)
                span.size = 0;
            else if (overlap(span, other))
                return nib_fail(err, NIB_UNSUPPORTED,
                                "%s: two spans overlap in a buffer that is written, which WebGPU does not allow: put "
                                "one in a buffer of its own",
                                dispatch->pipeline->key.shader->name);
        }
        spans[index] = span.size ? span
                                 : nib_subspan(wg->placeholders[writable]->span,
                                               writable ? index * NIB_WG_ALIGNMENT : 0, NIB_WG_ALIGNMENT);
    }
    *op = (nib_wg_op){
        NIB_WG_DISPATCH, program->handle, 0, {dispatch->groups[0], dispatch->groups[1], dispatch->groups[2]}};
    return nib_wg_create_bindings(wg->host, program->handle, spans, &op->second, err);
}
