// A shorter tile for dynamic-range products with AVX-512 VNNI.
//
// A tile costs the same however few of its rows are used. With XNNPACK's 10 rows, a product of 32
// rows pays for 40. Tiles of 5 rows are about as fast for each row, and take the same packing.

// settings.bzl makes the operators call tfsmith_qd8_f32_qc8w_gemm_config in place of this.
#undef xnn_init_qd8_f32_qc8w_gemm_config

#include "xnnpack/config.h"
#include "xnnpack/gemm.h"
#include "xnnpack/igemm.h"

namespace {

xnn_gemm_config WithShorterTile(xnn_gemm_config config) {
#if XNN_ARCH_X86_64
  const auto longer = reinterpret_cast<xnn_dqgemm_ukernel_fn>(
      xnn_qd8_f32_qc8w_gemm_minmax_ukernel_10x16c8__avx512vnni_prfm);
  if (config.minmax.dqgemm[config.mr - 1].function[XNN_UARCH_DEFAULT] == longer) {
    config.mr = 5;
    config.minmax.dqgemm[config.mr - 1] =
        xnn_init_hmp_dqgemm_ukernel(reinterpret_cast<xnn_dqgemm_ukernel_fn>(
            xnn_qd8_f32_qc8w_gemm_minmax_ukernel_5x16c8__avx512vnni_prfm));
    config.minmax.dqigemm[config.mr - 1] =
        xnn_init_hmp_dqigemm_ukernel(reinterpret_cast<xnn_dqigemm_ukernel_fn>(
            xnn_qd8_f32_qc8w_igemm_minmax_ukernel_5x16c8__avx512vnni_prfm));
  }
#endif
  return config;
}

}  // namespace

extern "C" const xnn_gemm_config* tfsmith_qd8_f32_qc8w_gemm_config() {
  const xnn_gemm_config* stock = xnn_init_qd8_f32_qc8w_gemm_config();
  if (stock == nullptr) return nullptr;
  static const xnn_gemm_config config = WithShorterTile(*stock);
  return &config;
}
