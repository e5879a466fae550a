"""A rule that copies one of Lite's sources, with calls of the headers beside this file in it."""

_LOGGING = '#include "tensorflow/lite/minimal_logging.h"'

_DISPATCH = """    switch (registration->builtin_code) {
      case kTfLiteBuiltinAbs:"""
_ASK_FIRST = """    const ::tfsmith::KnownShapes known(context, *node);
    ::tfsmith::Values values(subgraph, context->tensors, xnnpack_tensors, delegate.tfsmith_weights);
    const ::tfsmith::Abilities able = {delegate.support_signed_8bit_quantization(), !delegate.force_fp16()};
    if (const auto status = ::tfsmith::Visit({values, *node, able}, registration->builtin_code)) {
      return *status;
    }
"""
_MEMBER = "  TfLiteIntArray* PrepareOpsToDelegate(TfLiteContext* context);"

# The ops of this list give XNNPACK only their first input as a tensor.
_ONE_INPUT = """        case kTfLiteBuiltinMean:
        case kTfLiteBuiltinPad:"""
_PACKED = "    return new Subgraph(delegate, runtime_ptr, externals);"

DELEGATE = {
    _LOGGING: _LOGGING + '\n#include "more_nodes.h"\n#include "shape_folding.h"',
    _DISPATCH: _ASK_FIRST + _DISPATCH,
    _MEMBER: _MEMBER + "\n  ::tfsmith::Weights tfsmith_weights;",
    _PACKED: "    delegate.tfsmith_weights.clear();\n" + _PACKED,
    _ONE_INPUT: _ONE_INPUT + " case kTfLiteBuiltinExpandDims: case kTfLiteBuiltinReduceMax:",
}

_PREPARED = "    if (op_prepare_status != kTfLiteOk) {"
_RETRY = """    if (op_prepare_status != kTfLiteOk && ::tfsmith::Unfolded::MayHelp()) {
      const ::tfsmith::Unfolded scope;
      return PrepareOpsStartingAt(first_execution_plan_index, execution_plan,
                                  last_execution_plan_index_prepared);
    }
"""
_PASS = "  if (first_execution_plan_index == 0) {"

SUBGRAPH = {
    _LOGGING: _LOGGING + '\n#include "shape_folding.h"',
    "  return op_reg.prepare(&context_, node);": "  return ::tfsmith::Prepare(&context_, node, op_reg, outputs_);",
    _PREPARED: _RETRY + _PREPARED,
    _PASS: "  ::tfsmith::Unfolded::StartPass();\n" + _PASS,
}

# Kernels such as DEQUANTIZE fill a persistent tensor once. After a resize the planner could move it,
# and the model then answered with stray memory. It also wrote over tensors that it was to preserve.
_FORGETS = """  TF_LITE_ENSURE_STATUS(persistent_arena_.ClearPlan());
  allocs_.clear();"""
_KEEPS = """  for (size_t index = 0; index < allocs_.size(); ++index) {
    if (graph_info_->tensor(index)->allocation_type != kTfLiteArenaRwPersistent) allocs_[index].reset();
  }"""
_SHARES = "  actual_tensor_id_.clear();"

PLANNER = {
    _FORGETS: _KEEPS,
    "kTfLiteArenaRwPersistent &&\n        allocs_[tensor_index].size == 0": "kTfLiteArenaRwPersistent",
    _SHARES: _SHARES + "\n  if (preserve_all_tensors_) return;",
}

# Eigen's products use only what every processor has, where ruy picks AVX2 or AVX-512 at run time.
# But ruy turns NaN into an infinity, so Eigen computes again what is not finite.
_CONTEXT = '#include "tensorflow/lite/kernels/cpu_backend_context.h"'
_PRODUCT = "    eigen_dst.noalias() = eigen_lhs * eigen_rhs;"
_RUY_FIRST = """    const bool is_large = lhs_params.rows >= 8 && rhs_params.cols >= 8;
    if (is_large) {
      using Ruy = GemmImplUsingRuy<float, float, float, float, QuantizationFlavor::kFloatingPoint>;
      Ruy::Run(lhs_params, lhs_data, rhs_params, rhs_data, dst_params, dst_data, {}, context);
    }
    if (!is_large || !std::isfinite(eigen_dst.sum()))
"""

GEMM = {
    _CONTEXT: _CONTEXT + '\n#include "tensorflow/lite/kernels/cpu_backend_gemm_ruy.h"',
    "CpuBackendContext* /* context */": "CpuBackendContext* context",
    _PRODUCT: _RUY_FIRST + _PRODUCT,
}

def _edited(ctx):
    copy = ctx.actions.declare_file(ctx.label.name + ".cc")
    ctx.actions.expand_template(template = ctx.file.source, output = copy, substitutions = ctx.attr.edits)
    return [DefaultInfo(files = depset([copy]))]

edited = rule(_edited, attrs = {"source": attr.label(allow_single_file = True), "edits": attr.string_dict()})
