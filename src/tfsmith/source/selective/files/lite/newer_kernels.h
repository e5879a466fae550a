// Kernels for what later converters write and 2.14 runs slowly or not at all. XNNPACK takes most
// such nodes, but only once a kernel has prepared them. releases/selective.toml lists them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <vector>

#include "quantization.h"
#include "row_products.h"
#include "tensorflow/lite/core/c/builtin_op_data.h"
#include "tensorflow/lite/kernels/cpu_backend_context.h"
#include "tensorflow/lite/kernels/internal/common.h"
#include "tensorflow/lite/kernels/internal/quantization_util.h"
#include "tensorflow/lite/kernels/internal/tensor_utils.h"
#include "tensorflow/lite/kernels/kernel_util.h"
#include "tensorflow/lite/kernels/padding.h"
#include "tensorflow/lite/portable_type_to_tflitetype.h"

namespace tfsmith {

using tflite::GetInput;
using tflite::GetOptionalInputTensor;
using tflite::GetOutput;
using tflite::NumElements;

// Returns Lite's own kernel, but for the nodes that `Newer` takes.
template <typename Newer, TfLiteRegistration* (*Own)()>
const TfLiteRegistration* Extended() {
  static const TfLiteRegistration kernel = [] {
    TfLiteRegistration made = *Own();
    made.prepare = [](TfLiteContext* context, TfLiteNode* node) {
      if (!Newer::Takes(context, node)) return Own()->prepare(context, node);
      return Newer::Prepare(context, node, *Own());
    };
    made.invoke = [](TfLiteContext* context, TfLiteNode* node) {
      if (!Newer::Takes(context, node)) return Own()->invoke(context, node);
      return Newer::Invoke(context, node);
    };
    return made;
  }();
  return &kernel;
}

// Whether that input is there, and has that type.
inline bool Has(TfLiteContext* context, TfLiteNode* node, int index, TfLiteType type) {
  const TfLiteTensor* input = GetOptionalInputTensor(context, node, index);
  return input && input->type == type;
}

inline TfLiteStatus Resize(TfLiteContext* context, TfLiteTensor* tensor, std::vector<int> sizes) {
  TfLiteIntArray* dims = TfLiteIntArrayCreate(sizes.size());
  std::copy(sizes.begin(), sizes.end(), dims->data);
  return context->ResizeTensor(context, tensor, dims);
}

// Adds `weights` times each row of `levels`, which has a zero point and a scale for each.
inline void AddProducts(TfLiteContext* context, const TfLiteTensor& weights, const int8_t* levels,
                        const std::vector<int32_t>& zeros, const std::vector<float>& scales,
                        float* output) {
  const int units = weights.dims->data[0];
  const int width = weights.dims->data[1];
  const int rows = scales.size();
#ifdef __x86_64__
  if (rows == 1 && HasRowProducts(units, width)) {
    std::vector<int16_t> centred(levels, levels + width);
    for (int16_t& level : centred) level -= zeros[0];
    return AddRowProducts(weights.data.int8, units, width, centred.data(), scales[0],
                          Affine(weights)->scale->data, output);
  }
#endif
  std::vector<int32_t> sums(units), scratch(rows * units);
  bool needs_sums = true;
  tflite::tensor_utils::MatrixBatchVectorMultiplyAccumulate(
      weights.data.int8, units, width, levels, scales.data(), rows, output,
      Affine(weights)->scale->data, zeros.data(), scratch.data(), sums.data(), &needs_sums,
      tflite::CpuBackendContext::GetFromContext(context));
}

// FULLY_CONNECTED with float inputs, and a scale for each row of its weights.
struct PerChannelHybrid {
  static bool Takes(TfLiteContext* context, TfLiteNode* node) {
    return Has(context, node, 0, kTfLiteFloat32) && Has(context, node, 1, kTfLiteInt8) &&
           IsPerChannel(*GetInput(context, node, 1));
  }

  static TfLiteStatus Prepare(TfLiteContext* context, TfLiteNode* node,
                              const TfLiteRegistration& own) {
    TF_LITE_ENSURE(context, IsSymmetric(*GetInput(context, node, 1), 0));
    return own.prepare(context, node);
  }

  static TfLiteStatus Invoke(TfLiteContext* context, TfLiteNode* node) {
    namespace vectors = tflite::tensor_utils;
    const auto& options = *static_cast<TfLiteFullyConnectedParams*>(node->builtin_data);
    const TfLiteTensor& input = *GetInput(context, node, 0);
    const TfLiteTensor& weights = *GetInput(context, node, 1);
    TfLiteTensor& output = *GetOutput(context, node, 0);
    const int units = weights.dims->data[0];
    const int width = weights.dims->data[1];
    const int rows = NumElements(&output) / units;
    std::fill_n(output.data.f, rows * units, 0.0f);
    if (rows > 0 && width > 0) {
      std::vector<int8_t> levels(rows * width);
      std::vector<float> scales(rows);
      std::vector<int32_t> zeros(rows);
      vectors::BatchQuantizeFloats(input.data.f, rows, width, levels.data(), scales.data(),
                                   zeros.data(), options.asymmetric_quantize_inputs);
      AddProducts(context, weights, levels.data(), zeros, scales, output.data.f);
    }
    Finish(context, node, rows);
    return kTfLiteOk;
  }

 protected:
  // Adds the bias to each row of the output, and applies the activation.
  static void Finish(TfLiteContext* context, TfLiteNode* node, int rows) {
    namespace vectors = tflite::tensor_utils;
    const auto& options = *static_cast<TfLiteFullyConnectedParams*>(node->builtin_data);
    const TfLiteTensor* bias = GetOptionalInputTensor(context, node, 2);
    const int units = GetInput(context, node, 1)->dims->data[0];
    float* output = GetOutput(context, node, 0)->data.f;
    if (bias) vectors::VectorBatchVectorAdd(bias->data.f, units, rows, output);
    vectors::ApplyActivationToVector(output, rows * units, options.activation, output);
  }
};

#ifdef __x86_64__
// FULLY_CONNECTED also for one row of floats, as in each step of a loop, which XNNPACK does not take.
struct Dense : PerChannelHybrid {
  static bool Takes(TfLiteContext* context, TfLiteNode* node) {
    return IsOneRow(context, node) || PerChannelHybrid::Takes(context, node);
  }

  static TfLiteStatus Prepare(TfLiteContext* context, TfLiteNode* node, const TfLiteRegistration& own) {
    if (IsOneRow(context, node)) return own.prepare(context, node);
    return PerChannelHybrid::Prepare(context, node, own);
  }

  static TfLiteStatus Invoke(TfLiteContext* context, TfLiteNode* node) {
    if (!IsOneRow(context, node)) return PerChannelHybrid::Invoke(context, node);
    const TfLiteTensor& weights = *GetInput(context, node, 1);
    RowProducts(weights.data.f, weights.dims->data[0], weights.dims->data[1],
                GetInput(context, node, 0)->data.f, GetOutput(context, node, 0)->data.f);
    Finish(context, node, 1);
    return kTfLiteOk;
  }

 private:
  static bool IsOneRow(TfLiteContext* context, TfLiteNode* node) {
    if (!Has(context, node, 0, kTfLiteFloat32) || !Has(context, node, 1, kTfLiteFloat32)) return false;
    const TfLiteTensor& weights = *GetInput(context, node, 1);
    if (weights.sparsity || weights.dims->size != 2) return false;
    return NumElements(GetInput(context, node, 0)) == weights.dims->data[1] &&
           HasRowProducts(weights.dims->data[0], weights.dims->data[1]);
  }
};
#else
using Dense = PerChannelHybrid;
#endif

// Computes a transposed convolution in floats. `weights` has the sizes of `kernel`.
inline void TransposeConvolve(const TfLiteTransposeConvParams& options, const TfLiteTensor& input,
                              const TfLiteTensor& kernel, const float* weights,
                              const TfLiteTensor* bias, TfLiteTensor& output) {
  namespace vectors = tflite::tensor_utils;
  const int *given = input.dims->data, *window = kernel.dims->data, *made = output.dims->data;
  const int depth = given[3], units = made[3];
  int unused;
  const TfLitePaddingValues cut = tflite::ComputePaddingHeightWidth(
      options.stride_height, options.stride_width, 1, 1, made[1], made[2], window[1], window[2],
      options.padding, &unused, &unused);
  std::fill_n(output.data.f, NumElements(&output), 0.0f);

  const int places = window[1] * window[2];
  std::vector<float> patch(units * places);  // what one pixel adds to the output
  for (int pixel = 0; pixel < given[0] * given[1] * given[2]; ++pixel) {
    std::fill(patch.begin(), patch.end(), 0.0f);
    vectors::MatrixBatchVectorMultiplyAccumulate(weights, patch.size(), depth,
                                                 input.data.f + pixel * depth, 1, patch.data());
    const int image = pixel / given[2] / given[1];
    const int top = pixel / given[2] % given[1] * options.stride_height - cut.height;
    const int left = pixel % given[2] * options.stride_width - cut.width;
    for (int place = 0; place < places; ++place) {
      const int row = top + place / window[2], column = left + place % window[2];
      if (row < 0 || row >= made[1] || column < 0 || column >= made[2]) continue;
      float* sums = output.data.f + ((size_t(image) * made[1] + row) * made[2] + column) * units;
      for (int unit = 0; unit < units; ++unit) sums[unit] += patch[unit * places + place];
    }
  }
  const int count = NumElements(&output);
  if (bias && units) vectors::VectorBatchVectorAdd(bias->data.f, units, count / units, output.data.f);
  vectors::ApplyActivationToVector(output.data.f, count, options.activation, output.data.f);
}

inline TfLiteStatus CheckTransposed(TfLiteContext* context, const TfLiteTransposeConvParams& options,
                                    const TfLiteTensor& input, const TfLiteTensor& kernel,
                                    const TfLiteTensor* bias, const TfLiteTensor& output) {
  TF_LITE_ENSURE(context, options.stride_height > 0 && options.stride_width > 0);
  TF_LITE_ENSURE(context, input.dims->size == 4 && kernel.dims->size == 4);
  TF_LITE_ENSURE_EQ(context, input.dims->data[3], kernel.dims->data[3]);
  TF_LITE_ENSURE_TYPES_EQ(context, output.type, kTfLiteFloat32);
  if (!bias) return kTfLiteOk;
  TF_LITE_ENSURE_TYPES_EQ(context, bias->type, kTfLiteFloat32);
  TF_LITE_ENSURE_EQ(context, NumElements(bias), kernel.dims->data[0]);
  return kTfLiteOk;
}

// TRANSPOSE_CONV with float inputs and int8 weights. Its inputs are shape, weights, data and bias.
struct HybridTransposed {
  static bool Takes(TfLiteContext* context, TfLiteNode* node) {
    return Has(context, node, 1, kTfLiteInt8) && Has(context, node, 2, kTfLiteFloat32);
  }

  static TfLiteStatus Prepare(TfLiteContext* context, TfLiteNode* node, const TfLiteRegistration&) {
    TF_LITE_ENSURE(context, node->outputs->size == 1 && Has(context, node, 0, kTfLiteInt32));
    const TfLiteTensor& kernel = *GetInput(context, node, 1);
    TfLiteTensor* output = GetOutput(context, node, 0);
    TF_LITE_ENSURE_STATUS(CheckTransposed(context, Options(node), *GetInput(context, node, 2),
                                          kernel, GetOptionalInputTensor(context, node, 3), *output));
    TF_LITE_ENSURE(context, IsSymmetric(kernel, 0));
    if (tflite::IsConstantTensor(GetInput(context, node, 0))) return ResizeOutput(context, node);
    tflite::SetTensorToDynamic(output);
    return kTfLiteOk;
  }

  static TfLiteStatus Invoke(TfLiteContext* context, TfLiteNode* node) {
    TfLiteTensor* output = GetOutput(context, node, 0);
    if (tflite::IsDynamicTensor(output)) TF_LITE_ENSURE_STATUS(ResizeOutput(context, node));
    const TfLiteTensor& kernel = *GetInput(context, node, 1);
    TransposeConvolve(Options(node), *GetInput(context, node, 2), kernel,
                      Dequantized(kernel, 0).data(), GetOptionalInputTensor(context, node, 3), *output);
    return kTfLiteOk;
  }

 private:
  static const TfLiteTransposeConvParams& Options(TfLiteNode* node) {
    return *static_cast<TfLiteTransposeConvParams*>(node->builtin_data);
  }

  static TfLiteStatus ResizeOutput(TfLiteContext* context, TfLiteNode* node) {
    const TfLiteTensor* shape = GetInput(context, node, 0);
    TF_LITE_ENSURE_EQ(context, NumElements(shape), 4);
    const int* sizes = shape->data.i32;
    TF_LITE_ENSURE(context, sizes[1] >= 0 && sizes[2] >= 0);
    TF_LITE_ENSURE_EQ(context, sizes[0], GetInput(context, node, 2)->dims->data[0]);
    TF_LITE_ENSURE_EQ(context, sizes[3], GetInput(context, node, 1)->dims->data[0]);
    return Resize(context, GetOutput(context, node, 0), {sizes, sizes + 4});
  }
};

inline bool HasLevels(TfLiteContext* context, TfLiteNode* node, int index) {
  return Has(context, node, index, kTfLiteInt8) || Has(context, node, index, kTfLiteInt16);
}

inline float NumberAt(const TfLiteTensor& tensor, size_t index) {
  const int level = tensor.type == kTfLiteInt8 ? tensor.data.int8[index] : tensor.data.i16[index];
  return (level - tensor.params.zero_point) * tensor.params.scale;
}

// Rounds as std::round does, which is a slow call. NaN gives the lowest of all levels.
inline int Rounded(float steps) {
  constexpr float kFar = 1 << 17;  // beyond any level, from any zero point
  const float bounded = steps > -kFar ? std::min(steps, kFar) : -kFar;
  return bounded + std::copysign(0.49999997f, bounded);
}

// A number outside the range takes the nearest level, and NaN the lowest.
inline void SetNumberAt(TfLiteTensor& tensor, size_t index, float number) {
  const int level = Rounded(number / tensor.params.scale) + tensor.params.zero_point;
  if (tensor.type == kTfLiteInt8) {
    tensor.data.int8[index] = std::clamp(level, INT8_MIN, INT8_MAX);
  } else {
    tensor.data.i16[index] = std::clamp(level, INT16_MIN, INT16_MAX);
  }
}

template <float (*Function)(float)>
struct QuantizedUnary {
  static bool Takes(TfLiteContext* context, TfLiteNode* node) { return HasLevels(context, node, 0); }

  static TfLiteStatus Prepare(TfLiteContext* context, TfLiteNode* node, const TfLiteRegistration&) {
    TF_LITE_ENSURE_EQ(context, node->outputs->size, 1);
    const TfLiteTensor* input = GetInput(context, node, 0);
    TfLiteTensor* output = GetOutput(context, node, 0);
    TF_LITE_ENSURE_TYPES_EQ(context, input->type, output->type);
    return context->ResizeTensor(context, output, TfLiteIntArrayCopy(input->dims));
  }

  static TfLiteStatus Invoke(TfLiteContext* context, TfLiteNode* node) {
    const TfLiteTensor& input = *GetInput(context, node, 0);
    TfLiteTensor& output = *GetOutput(context, node, 0);
    const size_t count = NumElements(&input);
    for (size_t index = 0; index < count; ++index) {
      SetNumberAt(output, index, Function(NumberAt(input, index)));
    }
    return kTfLiteOk;
  }
};

using QuantizedLog = QuantizedUnary<logf>;
using QuantizedSqrt = QuantizedUnary<sqrtf>;

inline float ReciprocalRoot(float number) { return 1 / sqrtf(number); }

struct Int16Rsqrt : QuantizedUnary<ReciprocalRoot> {
  static bool Takes(TfLiteContext* context, TfLiteNode* node) {
    return Has(context, node, 0, kTfLiteInt16);
  }
};

// Returns the index in `input` of what goes into that element of `output`.
inline size_t Broadcast(const TfLiteTensor& input, const TfLiteTensor& output, size_t index) {
  if (input.type == output.type && input.bytes == output.bytes) return index;
  size_t found = 0, stride = 1;
  for (int back = 1; back <= input.dims->size; ++back) {
    const int given = input.dims->data[input.dims->size - back];
    const int made = output.dims->data[output.dims->size - back];
    found += index % made % given * stride;
    stride *= given;
    index /= made;
  }
  return found;
}

// An op of two inputs. Lite's own kernel broadcasts the shapes, for any type.
struct Broadcasting {
  static TfLiteStatus Prepare(TfLiteContext* context, TfLiteNode* node,
                              const TfLiteRegistration& own) {
    return own.prepare(context, node);
  }
};

struct QuantizedDiv : Broadcasting {
  static bool Takes(TfLiteContext* context, TfLiteNode* node) {
    return HasLevels(context, node, 0) && HasLevels(context, node, 1);
  }

  static TfLiteStatus Invoke(TfLiteContext* context, TfLiteNode* node) {
    const TfLiteTensor& first = *GetInput(context, node, 0);
    const TfLiteTensor& second = *GetInput(context, node, 1);
    TfLiteTensor& output = *GetOutput(context, node, 0);
    const auto activation = static_cast<TfLiteDivParams*>(node->builtin_data)->activation;
    float least, most;
    tflite::CalculateActivationRange(activation, &least, &most);
    const size_t count = NumElements(&output);
    for (size_t index = 0; index < count; ++index) {
      const float quotient = NumberAt(first, Broadcast(first, output, index)) /
                             NumberAt(second, Broadcast(second, output, index));
      SetNumberAt(output, index, std::fmin(std::fmax(quotient, least), most));
    }
    return kTfLiteOk;
  }
};

// A comparison or a logical op on two shapes, as for a threshold or the mask of attention.
// Lite's own kernels compute three indices for each element. This does so for each row.
template <typename Element, template <typename> class Test>
struct RowByRow : Broadcasting {
  static bool Takes(TfLiteContext* context, TfLiteNode* node) {
    constexpr TfLiteType type = tflite::typeToTfLiteType<Element>();
    return Has(context, node, 0, type) && Has(context, node, 1, type) &&
           !tflite::HaveSameShapes(GetInput(context, node, 0), GetInput(context, node, 1));
  }

  static TfLiteStatus Invoke(TfLiteContext* context, TfLiteNode* node) {
    return Apply(context, node, static_cast<const Element*>(GetInput(context, node, 0)->data.data),
                 static_cast<const Element*>(GetInput(context, node, 1)->data.data));
  }

  // Tests these elements, which have the shapes of the node's inputs.
  static TfLiteStatus Apply(TfLiteContext* context, TfLiteNode* node, const Element* lefts,
                            const Element* rights) {
    const TfLiteTensor& first = *GetInput(context, node, 0);
    const TfLiteTensor& second = *GetInput(context, node, 1);
    TfLiteTensor& output = *GetOutput(context, node, 0);
    const size_t count = NumElements(&output);
    const bool is_one_row = NumElements(&first) == 1 || NumElements(&second) == 1;
    const size_t width = is_one_row ? count : Width(output);
    const bool first_repeats = is_one_row ? NumElements(&first) == 1 : Width(first) != width;
    const bool second_repeats = is_one_row ? NumElements(&second) == 1 : Width(second) != width;
    const Test<Element> test;
    for (size_t start = 0; start < count; start += width) {
      const Element* left = lefts + Broadcast(first, output, start);
      const Element* right = rights + Broadcast(second, output, start);
      bool* row = output.data.b + start;
      if (first_repeats) {
        std::transform(right, right + width, row, [=, one = *left](Element x) { return test(one, x); });
      } else if (second_repeats) {
        std::transform(left, left + width, row, [=, one = *right](Element x) { return test(x, one); });
      } else {
        std::transform(left, left + width, right, row, test);
      }
    }
    return kTfLiteOk;
  }

 private:
  static size_t Width(const TfLiteTensor& tensor) { return tensor.dims->data[tensor.dims->size - 1]; }
};

// A comparison of floats or of int8 levels. Lite scales a level again each time that it is compared.
template <template <typename> class Test>
struct Comparing : Broadcasting {
  static bool Takes(TfLiteContext* context, TfLiteNode* node) {
    return RowByRow<float, Test>::Takes(context, node) ||
           (RowByRow<int8_t, Test>::Takes(context, node) &&
            GetInput(context, node, 0)->params.scale < 1 && GetInput(context, node, 1)->params.scale < 1);
  }

  static TfLiteStatus Invoke(TfLiteContext* context, TfLiteNode* node) {
    if (Has(context, node, 0, kTfLiteFloat32)) return RowByRow<float, Test>::Invoke(context, node);
    return RowByRow<int32_t, Test>::Apply(context, node, Scaled(*GetInput(context, node, 0)).data(),
                                          Scaled(*GetInput(context, node, 1)).data());
  }

 private:
  // Returns the numbers in 256ths, rounded as Lite's own kernel does.
  static std::vector<int32_t> Scaled(const TfLiteTensor& tensor) {
    int32_t multiplier;
    int shift;
    tflite::QuantizeMultiplier(tensor.params.scale, &multiplier, &shift);
    int32_t by_level[256];
    for (int level = INT8_MIN; level <= INT8_MAX; ++level) {
      by_level[uint8_t(level)] = tflite::MultiplyByQuantizedMultiplierSmallerThanOneExp(
          (level - tensor.params.zero_point) * 256, multiplier, shift);
    }
    std::vector<int32_t> scaled(NumElements(&tensor));
    std::transform(tensor.data.uint8, tensor.data.uint8 + scaled.size(), scaled.begin(),
                   [&](uint8_t level) { return by_level[level]; });
    return scaled;
  }
};

using RowsAnd = RowByRow<bool, std::bit_and>;
using RowsOr = RowByRow<bool, std::bit_or>;
using RowsGreater = Comparing<std::greater>;
using RowsGreaterEqual = Comparing<std::greater_equal>;
using RowsLess = Comparing<std::less>;
using RowsLessEqual = Comparing<std::less_equal>;

}  // namespace tfsmith
