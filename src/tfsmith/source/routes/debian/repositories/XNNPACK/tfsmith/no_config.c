/* The answer for each kind of kernel that is left out. See settings.bzl. */
#include <stddef.h>

const struct xnn_gemm_config* xnn_no_gemm_config(void) { return NULL; }
const struct xnn_unary_elementwise_config* xnn_no_unary_config(void) { return NULL; }
const struct xnn_binary_elementwise_config* xnn_no_binary_config(void) { return NULL; }
