// The function on the gate of a feed-forward block. Shaders use this enum too.
#ifndef NIB_BASE_ACTIVATION_H
#define NIB_BASE_ACTIVATION_H

typedef enum nib_activation {
    NIB_ACTIVATION_SILU,
    NIB_ACTIVATION_GELU_TANH,
    // gpt-oss's: with g = min(gate, 7), the result is g * sigmoid(1.702 g) * (clamp(up, -7, 7) + 1)
    NIB_ACTIVATION_CLAMPED_SILU,
    NIB_ACTIVATION_GELU, // by the error function
} nib_activation;

#endif
