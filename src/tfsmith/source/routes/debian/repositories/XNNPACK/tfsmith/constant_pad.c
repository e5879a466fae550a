/* XNNPACK's own source, repaired. It keeps an int8 pad's value with its sign, and then compares it
   as unsigned, so a pad was never folded into the convolution after it if that value is negative. */
#include "xnnpack/requantization.h"

#define xnn_qs8_quantize(...) ((uint8_t)xnn_qs8_quantize(__VA_ARGS__))

#include "subgraph/static-constant-pad.c"
