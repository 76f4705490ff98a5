nibble_layer(nib_formats
    adapter.c bind.c binding.c checkpoint.c container.c json_limits.c model_files.c names.c roles.c rope.c rows.c settings.c
    state.c stored.c tensor.c tensor_arrays.c
    families/bert.c families/family.c families/gemma2.c families/gemma3.c families/gemma4.c families/gpt_oss.c families/granite.c
    families/lfm.c families/llama.c families/ministral3.c families/mistral.c families/phi3.c families/qwen2.c
    families/qwen3.c families/qwen3_5.c families/qwen3_moe.c families/qwen_vl.c families/smollm3.c
    gguf/describable.c gguf/gguf.c gguf/keys.c gguf/layers.c gguf/parts.c gguf/read.c gguf/read_layers.c
    gguf/read_embedding.c gguf/read_rope.c gguf/write_settings.c gguf/writer.c
    safetensors/config.c safetensors/config_feed_forward.c safetensors/config_layers.c safetensors/config_rope.c
    safetensors/config_encoder.c safetensors/keys.c safetensors/peft.c safetensors/read.c
    safetensors/sentence_modules.c safetensors/shard.c
    schemes/bitsandbytes.c schemes/checks.c schemes/compressed.c schemes/gptq.c schemes/grouped.c schemes/mlx.c
    schemes/scheme.c schemes/small_floats.c schemes/torchao.c)
