// One call of a kernel: its inputs and outputs.
#pragma once

#include "tensor.h"

namespace tfsmith {

// Inputs and outputs are numbered in the order of the op's definition, and each tensor of a list
// has its own number. Use a Context only on the thread that it was given to.
class Context {
 public:
  Context(void* context, const detail::Status& status)
      : context_(context), status_(&status), made_(detail::api.TF_NumOutputs(context)) {}
  explicit Context(const detail::Frame& frame) : frame_(&frame), made_(frame.plan->output_count) {}

  int input_count() const {
    return framed() ? frame_->plan->input_count : detail::api.TF_NumInputs(context_);
  }
  int output_count() const { return made_.size; }

  // An input of any type, to `dispatch` on or to pass through.
  AnyTensor input(int index) const {
    if (framed()) {
      require_input(index);
      return AnyTensor(frame_->inputs[index], frame_->plan->inputs[index]);
    }
    void* handle = get(index);
    return AnyTensor(handle, DType(detail::api.TF_TensorType(handle)));
  }

  template <typename T>
  Tensor<const T> input(int index) const {
    if (!framed()) return Tensor<const T>(get(index, dtype_of<T>));
    const detail::Layout& layout = planned_input(index, dtype_of<T>);
    return Tensor<const T>(frame_->inputs[index], layout);
  }

  // A list of inputs: `count` of them from `first`, or by default all the rest.
  template <typename T>
  std::vector<Tensor<const T>> inputs(int first = 0, int count = -1) const {
    std::vector<Tensor<const T>> list;
    const int end = count < 0 ? input_count() : first + count;
    for (int index = first; index < end; ++index) list.push_back(input<T>(index));
    return list;
  }

  DType output_type(int index) const {
    if (index < 0 || index >= output_count()) fail(Code::Internal, "the op has no output ", index);
    if (framed()) return frame_->plan->outputs[index].dtype;
    return DType(detail::api.TF_ExpectedOutputDataType(context_, index));
  }

  // Allocates an output. Its numbers are not initialised, so write them all.
  template <typename T>
  Tensor<T> output(int index, const Shape& shape) {
    if (!framed()) return Tensor<T>(allocate(index, dtype_of<T>, shape, sizeof(T)), &shape);
    const detail::Layout& layout = planned_output(index, dtype_of<T>, shape);
    return Tensor<T>(frame_->outputs[index], layout);
  }

  // Makes an input an output too. Only XLA and Lite copy it, as they own the output's memory.
  void set_output(int index, const AnyTensor& tensor) {
    if (framed()) {
      const int64_t size = planned_output(index, tensor.dtype(), tensor.shape()).size;
      const size_t bytes = size_t(size * detail::width_of(tensor.dtype()));
      if (bytes) std::memcpy(frame_->outputs[index], tensor.data_, bytes);
      return;
    }
    claim(index, tensor.dtype());
    detail::api.TF_SetOutput(context_, index, tensor.handle(), *status_);
    status_->check();
  }

  // Runs after the kernel. Eager execution would pass off a missing output as an empty tensor.
  void require_outputs() const {
    if (made_.count != made_.size) missing_output();
  }

 private:
  static constexpr int max_rank = 254;

  // A flag for each output. Up to 64 of them allocate nothing.
  struct Flags {
    explicit Flags(int flags) : size(flags), words(flags > 64 ? many(flags) : &few) {}
    Flags(const Flags&) = delete;
    ~Flags() {
      if (words != &few) delete[] words;
    }
    TFSMITH_COLD static uint64_t* many(int flags) { return new uint64_t[size_t(flags / 64 + 1)](); }
    TFSMITH_TINY bool has(int index) const {
      return words[unsigned(index) / 64] >> unsigned(index) % 64 & 1;
    }
    void set(int index) {
      words[unsigned(index) / 64] |= uint64_t(1) << unsigned(index) % 64;
      ++count;
    }

    int size;
    int count = 0;  // of the flags that are set
    uint64_t few = 0;
    uint64_t* words;
  };

  // Whether the tensors are plain buffers of XLA or Lite, and not TensorFlow's.
  bool framed() const { return detail::for_lite || frame_; }

  TFSMITH_COLD void missing_output() const {
    int index = 0;
    while (made_.has(index)) ++index;
    fail(Code::Internal, "the kernel did not set output ", index);
  }

  [[noreturn]] TFSMITH_COLD static void misread(int index, DType found, DType wanted) {
    fail(Code::InvalidArgument, "input ", index, " is ", found, ", but is read as ", wanted);
  }

  void require_input(int index) const {
    if (index < 0 || index >= input_count()) fail(Code::Internal, "the op has no input ", index);
  }

  TFSMITH_SHARED const detail::Layout& planned_input(int index, DType wanted) const {
    require_input(index);
    const detail::Layout& layout = frame_->plan->inputs[index];
    if (layout.dtype != wanted) misread(index, layout.dtype, wanted);
    return layout;
  }

  TFSMITH_SHARED const detail::Layout& planned_output(int index, DType dtype, const Shape& shape) {
    claim(index, dtype);
    const detail::Layout& layout = frame_->plan->outputs[index];
    if (layout.size == unknown || layout.shape != shape) return unplanned_output(index, shape);
    return layout;
  }

  TFSMITH_COLD const detail::Layout& unplanned_output(int index, const Shape& shape) const {
    const detail::Layout& layout = frame_->plan->outputs[index];
    if (layout.size == unknown) return frame_->allocate(*frame_, index, shape);
    fail(Code::Internal, "output ", index, " is set as ", shape, ", but the shape function gives ",
         layout.shape);
  }

  void* get(int index) const {
    require_input(index);
    void* handle = nullptr;
    detail::api.TF_GetInput(context_, index, &handle, *status_);
    status_->check();
    return handle;
  }

  TFSMITH_SHARED void* get(int index, DType wanted) const {
    void* handle = get(index);
    const DType found = DType(detail::api.TF_TensorType(handle));
    if (found != wanted) {
      detail::api.TF_DeleteTensor(handle);
      misread(index, found, wanted);
    }
    return handle;
  }

  void claim(int index, DType dtype) {
    const DType wanted = output_type(index);
    if (dtype != wanted || made_.has(index)) refuse_output(index, dtype, wanted);
    made_.set(index);
  }

  [[noreturn]] TFSMITH_COLD static void refuse_output(int index, DType dtype, DType wanted) {
    if (dtype == wanted) fail(Code::Internal, "the kernel already set output ", index);
    fail(Code::Internal, "output ", index, " is ", wanted, ", but is set as ", dtype);
  }

  TFSMITH_SHARED void* allocate(int index, DType dtype, const Shape& shape, int64_t width) {
    claim(index, dtype);
    // TensorFlow ends the process on a shape that it cannot represent.
    bool valid = shape.rank() != unknown && shape.rank() <= max_rank;
    double bound = double(width);  // a product of integers could overflow
    uint64_t bytes = uint64_t(width);
    for (int64_t dim : shape) {
      valid = valid && dim >= 0;
      bound *= dim ? double(dim) : 1;
      bytes *= uint64_t(dim);
    }
    valid = valid && bound < 0x1p62;
    require(valid, "output ", index, " cannot have the shape ", shape);
    void* handle = detail::api.TF_AllocateOutput(context_, index, int(dtype), shape.begin(),
                                                 shape.rank(), size_t(bytes), *status_);
    status_->check();
    return handle;
  }

  void* context_ = nullptr;
  const detail::Status* status_ = nullptr;
  const detail::Frame* frame_ = nullptr;
  Flags made_;
};

}  // namespace tfsmith
