// gpu_prune_driver CONSTANT... <IN.spv >OUT.spv
#include <stdio.h>
#include <stdlib.h>

#include "gpu/shader.h"
#include "gpu/vulkan/prune.h"

int main(int argc, char **argv) {
    static uint32_t words[1 << 20], constants[NIB_MAX_CONSTANTS];
    for (int i = 1; i < argc && i <= NIB_MAX_CONSTANTS; i++)
        constants[i - 1] = (uint32_t)strtoul(argv[i], NULL, 10);
    size_t count = nib_prune_spirv(words, fread(words, sizeof *words, sizeof words / sizeof *words, stdin), constants);
    return fwrite(words, sizeof *words, count, stdout) != count;
}
