// Makes an op a custom op of TensorFlow Lite. This calls no function of Lite's by name, so one
// binary serves every interpreter, even one that exports nothing.
#pragma once

#include <cstdlib>

#include "definition.h"
#include "flexbuffers.h"

namespace tfsmith::detail::lite {

// These have the layouts of the structures in tensorflow/lite/core/c/common.h, which Lite keeps
// stable for delegates. All but Tensor leave out the fields at their end.
struct Ints {  // TfLiteIntArray: a count, and then the items
  int count;
  int* items() { return &count + 1; }
};

struct Tensor {
  int type;
  void* data;
  Ints* dims;
  float scale;
  int32_t zero_point;
  int allocation_type;
  size_t bytes;
  const void *allocation, *name, *delegate;
  int buffer_handle;
  bool data_is_stale, is_variable;
  struct {
    int type;
    void* parameters;
  } quantization;
  const void *sparsity, *dims_signature;
};

struct Node {
  Ints *inputs, *outputs, *intermediates, *temporaries;
  void *user_data, *builtin_data;
  const char* options;
  int options_size;
};

struct Operator;

struct Graph {  // TfLiteContext
  size_t tensor_count;
  int (*execution_plan)(Graph*, Ints**);
  Tensor* tensors;
  void* implementation;
  int (*resize)(Graph*, Tensor*, Ints*);
  void (*report)(Graph*, const char*, ...);
  void* add_tensors;
  int (*node_and_operator)(Graph*, int, Node**, Operator**);
};

struct Operator {  // TfLiteRegistration
  void* (*init)(Graph*, const char*, size_t);
  void (*free)(Graph*, void*);
  int (*prepare)(Graph*, Node*);
  int (*invoke)(Graph*, Node*);
  void* profiling_string;
  int32_t builtin_code;
  const char* custom_name;
  int version;
};

struct Delegate {
  void* data;
  int (*prepare)(Graph*, Delegate*);
  void* buffer_functions[3];
  int64_t flags;
  void* later_fields[8];
};

inline constexpr int ok = 0;
inline constexpr int error = 1;
inline constexpr int custom_code = 32;
inline constexpr int dynamic_allocation = 4;
inline constexpr int64_t allows_dynamic_tensors = 1;

// One node of a model. Lite calls it from one thread at a time.
class Call : Frame {
 public:
  Call(const Definition& op, const char* options, size_t size)
      : Frame{nullptr, nullptr, nullptr, allocate_output}, op_(op),
        options_{reinterpret_cast<const unsigned char*>(options), options ? size : 0} {}
  Call(const Call&) = delete;
  TFSMITH_COLD ~Call() {
    if (instance_) kernel_->destroy(instance_);
    delete plan;
    delete allocated_;
    if (buffers_ != few_buffers_) delete[] buffers_;
  }

  // Lite calls this again whenever the shape of an input changes.
  TFSMITH_COLD static int prepare(Graph* graph, Node* node) noexcept {
    Call& call = *static_cast<Call*>(node->user_data);
    call.graph_ = graph;
    try {
      call.settle(*node);
      return ok;
    } catch (...) {
      return call.report();
    }
  }

  static int invoke(Graph* graph, Node* node) noexcept {
    Call& call = *static_cast<Call*>(node->user_data);
    call.node_ = node;
    void** buffer = call.buffers_;
    const auto gather = [&](Ints* tensors) {
      const int* number = tensors->items();
      for (int left = tensors->count; left; --left) *buffer++ = graph->tensors[*number++].data;
    };
    gather(node->inputs);
    gather(node->outputs);
    try {
      Context context(call);
      call.body_(call.instance_, context);
      context.require_outputs();
      return ok;
    } catch (...) {
      return call.report();
    }
  }

 private:
  TFSMITH_COLD int report() const noexcept {
    graph_->report(graph_, "%s: %s\n", op_.name, current_failure().message);
    return error;
  }

  TFSMITH_COLD Tensor& tensor(Ints* tensors, int index) const {
    const int number = tensors->items()[index];
    require(number >= 0 && size_t(number) < graph_->tensor_count, "the node lacks a tensor");
    return graph_->tensors[number];
  }

  TFSMITH_COLD static DType dtype_of(const Tensor& tensor, const char* role, int index) {
    // By the numbers of TfLiteType.
    static constexpr char dtypes[] = {0, 1, 3, 4, 9, 7, 10, 5, 8, 6, 19, 2, 18, 23, 20, 21, 22, 17};
    const DType dtype = DType(unsigned(tensor.type) < sizeof dtypes ? dtypes[tensor.type] : 0);
    if (width_of(dtype)) return dtype;
    fail(Code::Unimplemented, role, index, " is ", dtype, ", which a portable op lacks in Lite");
  }

  TFSMITH_COLD void settle(Node& node) {
    const Attrs attrs(&options_, FlexMap::read);
    if (!kernel_) {
      const Kernel& kernel = op_.kernel_for(attrs);
      instance_ = kernel.make ? kernel.make(attrs) : nullptr;
      kernel_ = &kernel;
      body_ = kernel.body;
    }
    const int input_count = node.inputs->count;
    const int output_count = node.outputs->count;
    if (!buffers_) {
      plan = new Plan(input_count, output_count);
      allocated_ = new Plan(0, output_count);
      const size_t count = size_t(input_count + output_count);
      buffers_ = count <= few ? few_buffers_ : new void*[count];
      inputs = buffers_;
      outputs = buffers_ + input_count;
    }
    for (int index = 0; index < input_count; ++index) {
      const Tensor& input = tensor(node.inputs, index);
      Layout& layout = plan->inputs[index];
      layout.dtype = dtype_of(input, "input ", index);
      layout.shape = Shape::any(input.dims->count);
      const int* dim = input.dims->items();
      for (int64_t& size : layout.shape) size = *dim++;
      layout.size = layout.shape.size();
    }
    for (int index = 0; index < output_count; ++index) {
      plan->outputs[index].size = unknown;
      plan->outputs[index].dtype = dtype_of(tensor(node.outputs, index), "output ", index);
    }
    Shapes shapes(*plan, attrs);
    if (op_.shape) op_.shape(shapes);
    for (int index = 0; index < output_count; ++index) {
      Tensor& output = tensor(node.outputs, index);
      if (plan->outputs[index].size != unknown) {
        resize(output, index, plan->outputs[index].shape);
      } else if (output.allocation_type != dynamic_allocation) {
        output.allocation_type = dynamic_allocation;  // the kernel will give it its shape
        output.data = nullptr;
      }
    }
  }

  void resize(Tensor& output, int index, const Shape& shape) const {
    bool valid = shape.size() != unknown;
    for (int64_t dim : shape) valid = valid && dim >= 0 && dim <= INT32_MAX;
    require(valid, "output ", index, " cannot have the shape ", shape);
    Ints* dims = static_cast<Ints*>(std::malloc(sizeof(int) * size_t(1 + shape.rank())));
    if (!dims) throw std::bad_alloc();
    dims->count = 0;
    for (int64_t dim : shape) dims->items()[dims->count++] = int(dim);
    require(graph_->resize(graph_, &output, dims) == ok,  // which takes `dims` over
            "output ", index, " cannot have the shape ", shape);
  }

  static const Layout& allocate_output(const Frame& frame, int index, const Shape& shape) {
    const Call& call = static_cast<const Call&>(frame);
    Tensor& output = call.graph_->tensors[call.node_->outputs->items()[index]];
    call.resize(output, index, shape);
    if (!output.data && shape.size()) throw std::bad_alloc();
    call.buffers_[call.plan->input_count + index] = output.data;
    Layout& layout = call.allocated_->outputs[index];
    layout.shape = shape;
    layout.size = shape.size();
    layout.dtype = call.plan->outputs[index].dtype;
    return layout;
  }

  // What each call reads comes first, so that it takes few cache lines.
  static constexpr size_t few = 4;
  void (*body_)(const void*, Context&) = nullptr;
  void* instance_ = nullptr;
  Node* node_ = nullptr;
  void** buffers_ = nullptr;
  void* few_buffers_[few];

  const Definition& op_;
  const FlexMap options_;
  const Kernel* kernel_ = nullptr;
  const Plan* allocated_ = nullptr;  // the shapes that the kernel gave to dynamic outputs
  Graph* graph_ = nullptr;
};

struct Entry {
  Operator op;
  void* later_fields[16];  // Lite copies as many fields as its own version has
  const Entry* next;
};

TFSMITH_LOCAL inline const Entry* entries = nullptr;

// A stock interpreter exports no way to add an op, but it takes a delegate. This one fills in the
// functions of each unresolved node that is ours, which then runs as any custom op does.
TFSMITH_LOCAL TFSMITH_COLD inline int resolve_nodes(Graph* graph, Delegate*) {
  Ints* plan = nullptr;
  if (graph->execution_plan(graph, &plan) != ok) return error;
  for (int at = 0; at < plan->count; ++at) {
    Node* node = nullptr;
    Operator* op = nullptr;
    if (graph->node_and_operator(graph, plan->items()[at], &node, &op) != ok) return error;
    const bool is_unresolved = op->builtin_code == custom_code && op->custom_name && !op->prepare;
    if (!is_unresolved) continue;
    for (const Entry* entry = entries; entry; entry = entry->next) {
      if (std::strcmp(entry->op.custom_name, op->custom_name) != 0) continue;
      op->free = entry->op.free;
      op->prepare = entry->op.prepare;
      op->invoke = entry->op.invoke;
      node->user_data = entry->op.init(graph, node->options, size_t(node->options_size));
      break;
    }
  }
  return ok;
}

}  // namespace tfsmith::detail::lite

namespace tfsmith::detail {

class Registration {
 public:
  template <typename Tag>
  explicit Registration(const char*, Slot<Tag>) : init_(init<Tag>) {}

  // Lite is told nothing of the op's specs, and its kernels are in the Definition.
  void add(void (*Api::*)(void*, const char*), const char*) {}
  void add_function() {}
  template <typename Class>
  void add_class(const char*, DType) {}

  TFSMITH_COLD bool finish(const Definition& op) {
    using lite::Call;
    const lite::Operator made{init_, free, Call::prepare, Call::invoke, nullptr, lite::custom_code,
                              op.name, 1};
    lite::entries = new lite::Entry{made, {}, lite::entries};
    return true;
  }

 private:
  template <typename Tag>
  static void* init(lite::Graph*, const char* options, size_t size) noexcept {
    return new lite::Call(Slot<Tag>::definition, options, size);
  }
  static void free(lite::Graph*, void* call) { delete static_cast<lite::Call*>(call); }

  void* (*init_)(lite::Graph*, const char*, size_t);
};

}  // namespace tfsmith::detail

// Returns the TfLiteRegistration of one of this library's ops, or null after the last.
extern "C" TFSMITH_EXPORT inline const void* tfsmith_lite_op(int index) {
  const auto* entry = tfsmith::detail::lite::entries;
  for (; entry && index; --index) entry = entry->next;
  return entry;
}

// The two functions of an external delegate, which Python's load_delegate calls.
extern "C" TFSMITH_EXPORT inline void* tflite_plugin_create_delegate(const char* const*,
                                                                     const char* const*, size_t,
                                                                     void (*)(const char*)) {
  using namespace tfsmith::detail::lite;
  return new Delegate{nullptr, resolve_nodes, {}, allows_dynamic_tensors, {}};
}

extern "C" TFSMITH_EXPORT inline void tflite_plugin_destroy_delegate(void* delegate) {
  delete static_cast<tfsmith::detail::lite::Delegate*>(delegate);
}
