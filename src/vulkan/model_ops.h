// What the files behind nib_vulkan_model_ops share.
#ifndef NIB_VULKAN_MODEL_OPS_H
#define NIB_VULKAN_MODEL_OPS_H

#include "ops/model_ops.h"
#include "vulkan/product.h"

// nib_step_memory's scratch spans.
enum {
    NIB_VK_FEED_A, // an op reads one feed and writes the other
    NIB_VK_FEED_B,
    NIB_VK_QUERIES, // f32 [rows][heads * head_size]
    NIB_VK_HIDDEN,  // f32 rows on their way to a feed
    NIB_VK_PARTS,
    NIB_VK_SCORES,
    NIB_VK_LIST,
    NIB_VK_SAMPLER_STATE,
};

// The format in which the dispatch that computes `tokens` rows can write them for `reader`. NONE if it has to leave
// that to nib_vk_stage. It has to scatter them if the reader has an order.
nib_vk_feed nib_vk_feed_for(const nib_step *step, nib_reader reader, uint32_t tokens);

// Notes that the next dispatches write a feed, and returns where.
nib_span nib_vk_begin_feed(nib_step *step, nib_reader reader, nib_vk_feed format, bool owes_norm);

// Makes a feed of the step's rows in `source`, by a dispatch of its own.
void nib_vk_stage(nib_step *step, nib_span source, nib_reader reader);

// Cooperative matrices. Where the probe finds their elements in the lanes that shaders/fragments.glsl expects, shaders
// build them in registers.
enum { NIB_VK_MAX_TILE_TOKENS = 128 };
nib_status nib_vk_probe_fragments(nib_gpu *gpu, nib_error *err);
bool nib_vk_has_matrix_product(nib_gpu *gpu);
void nib_vk_plan_matrix_product(nib_plan *plan, const nib_vk_product *product);

uint64_t nib_vk_parts_size(nib_gpu *gpu, const nib_dimensions *dims);
void nib_vk_attend(nib_step *step, nib_span cache, uint32_t window, nib_reader next);

uint64_t nib_vk_sampler_state_size(uint32_t vocabulary);
void nib_vk_sample(nib_step *step);

#endif
