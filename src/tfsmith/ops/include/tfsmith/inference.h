// Shape functions: what a graph can know of an op's outputs before it runs.
#pragma once

#include "detail/frame.h"
#include "detail/shape_attrs.h"

namespace tfsmith {
namespace detail {

// Frees a handle of the C API at the end of its scope.
struct Owned {
  TFSMITH_TINY Owned(void* handle, void (*release)(void*)) : handle_(handle), release_(release) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  TFSMITH_TINY ~Owned() { release_(handle_); }
  TFSMITH_TINY operator void*() const { return handle_; }
  template <typename T>
  TFSMITH_TINY T* as() const { return static_cast<T*>(handle_); }

 private:
  void* handle_;
  void (*release_)(void*);
};

}  // namespace detail

// What a shape function is given. An output that it does not set has an unknown shape.
//
// Early releases, 2.5 among them, refuse every index but 0 here. There, the other inputs read as
// Shape::any() and the other outputs stay unknown. That is not an error.
class Shapes {
 public:
  TFSMITH_TINY Shapes(void* context, const detail::Status& status)
      : context_(context), status_(&status) {
    detail::api.TF_ShapeInferenceContextSetUnknownShape(context_, status);
    status.check();
  }
  TFSMITH_TINY Shapes(const detail::Plan& plan, const Attrs& attrs)
      : plan_(&plan), attrs_(&attrs) {}

  // Each tensor of a list counts as one input.
  TFSMITH_TINY int input_count() const {
    if (plan_) return plan_->input_count;
    return int(detail::api.TF_ShapeInferenceContextNumInputs(context_));
  }

  TFSMITH_COLD Shape input(int index) const {
    using detail::api;
    if (index < 0 || index >= input_count()) fail(Code::Internal, "the op has no input ", index);
    if (plan_) return plan_->inputs[index].shape;
    const detail::Owned shape(api.TF_NewShapeHandle(), api.TF_DeleteShapeHandle);
    api.TF_ShapeInferenceContextGetInput(context_, index, shape, *status_);
    if (!reached(index)) return Shape::any();
    Shape dims = Shape::any(int(api.TF_ShapeInferenceContextRank(context_, shape)));
    const detail::Owned dim(api.TF_NewDimensionHandle(), api.TF_DeleteDimensionHandle);
    for (int axis = 0; axis < dims.rank(); ++axis) {
      api.TF_ShapeInferenceContextDim(context_, shape, axis, dim);
      dims.begin()[axis] = api.TF_DimensionHandleValue(dim);
    }
    return dims;
  }

  // Any negative size counts as unknown, so twice an unknown size is unknown too.
  TFSMITH_COLD void set_output(int index, const Shape& shape) {
    using detail::api;
    if (plan_) {
      if (index < 0 || index >= plan_->output_count) {
        fail(Code::Internal, "the op has no output ", index);
      }
      plan_->outputs[index].shape = shape;
      plan_->outputs[index].size = shape.size();
      return;
    }
    if (shape.rank() == unknown) return;
    const detail::Owned made(api.TF_ShapeInferenceContextScalar(context_),
                             api.TF_DeleteShapeHandle);
    for (int64_t dim : shape) {
      const detail::Owned axis(
          api.TF_ShapeInferenceContextVectorFromSize(context_, size_t(dim < 0 ? unknown : dim)),
          api.TF_DeleteShapeHandle);
      api.TF_ShapeInferenceContextConcatenateShapes(context_, made, axis, made, *status_);
      status_->check();
    }
    api.TF_ShapeInferenceContextSetOutput(context_, index, made, *status_);
    reached(index);
  }

  // The node's attributes. In TensorFlow on macOS and Windows, reading one ends the shape function
  // without an error, and the outputs that it has not yet set stay unknown.
  Attrs attrs() const { return plan_ ? *attrs_ : Attrs(context_, detail::read_shape_attr); }

  // A type attribute, on any system.
  DType type(const char* attribute) const {
    if (plan_) return attrs_->get<DType>(attribute);
    DType dtype{};
    detail::api.TF_ShapeInferenceContext_GetAttrType(context_, attribute, &dtype, *status_);
    status_->check();
    return dtype;
  }

 private:
  // Whether TensorFlow accepted `index` in the last call. It also clears the status, which not
  // every function of the API does.
  TFSMITH_COLD bool reached(int index) const {
    if (index <= 0) status_->check();
    const bool ok = status_->ok();
    detail::api.TF_SetStatus(*status_, 0, "");
    return ok;
  }

  void* context_ = nullptr;
  const detail::Status* status_ = nullptr;
  const detail::Plan* plan_ = nullptr;
  const Attrs* attrs_ = nullptr;
};

using ShapeFunction = void (*)(Shapes&);

// The shape function of an op whose first output is shaped like its first input.
TFSMITH_COLD inline void same_as_input(Shapes& shapes) { shapes.set_output(0, shapes.input(0)); }

}  // namespace tfsmith
