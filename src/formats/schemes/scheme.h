// A library's way to keep quantized matrices in a Hugging Face folder. Any module may still be left as floats.
#ifndef NIB_FORMATS_SCHEMES_SCHEME_H
#define NIB_FORMATS_SCHEMES_SCHEME_H

#include "base/error.h"
#include "formats/binding.h"
#include "formats/safetensors/keys.h"

// How one module is stored. Names follow the module's own, after a dot.
typedef struct nib_packing {
    nib_layout layout;
    nib_layout wide_layout; // the same with 8 bits, if the scheme has that; the size of the codes tells which it is
    uint32_t group_size;    // as the settings have it, or 0. The scales' shape can overrule it
    const char *arrays[NIB_ARRAYS];
    const char *groups, *shape; // the names of g_idx, and of the matrix's size, which may both be absent
    const char *factors;        // of one more scale, for the whole matrix; or NULL
    bool factors_divide;
    bool rounds_activations; // in the library that wrote it
    // Binds the arrays of a module whose tensors do not have their layout's shapes. NULL for the others.
    nib_status (*bind)(nib_binding *binding, const struct nib_packing *packing, nib_error *err);
} nib_packing;

typedef struct nib_scheme {
    const char *method;       // quant_method
    const char *older_method; // what earlier releases of the library wrote there, or NULL
    const char *own_file;     // where older writers kept the settings, or NULL
    // Refuses what nibble does not run, and may fill in checkpoint->usual_layout and usual_group_size.
    nib_status (*read_settings)(nib_checkpoint *checkpoint, const nib_keys *settings, nib_error *err);
    // Leaves `packing` alone for a module of floats.
    nib_status (*describe)(const nib_checkpoint *checkpoint, const char *module, nib_packing *packing, nib_error *err);
} nib_scheme;

extern const nib_scheme nib_auto_round_scheme, nib_awq_scheme, nib_bitsandbytes_scheme, nib_compressed_scheme,
    nib_fp8_scheme, nib_gptq_scheme, nib_mlx_scheme, nib_modelopt_scheme, nib_mxfp4_scheme, nib_torchao_scheme;

// Describes a module in FP8 or NVFP4, under the names of any library that writes those. Leaves any other alone.
void nib_describe_small_floats(const nib_checkpoint *checkpoint, const char *module, nib_packing *packing);

// Binds a module as the checkpoint's scheme describes it. Leaves the binding alone for a module of floats.
nib_status nib_bind_grouped(nib_binding *binding, nib_error *err);

// Finds the scheme of a quantized folder in config.json, and checks its settings.
nib_status nib_read_scheme(nib_checkpoint *checkpoint, const nib_keys *config, nib_error *err);

// The same, once the tensors are listed, for writers that kept the settings in a file of their own.
nib_status nib_read_older_scheme(nib_checkpoint *checkpoint, const char *folder, nib_error *err);

#endif
