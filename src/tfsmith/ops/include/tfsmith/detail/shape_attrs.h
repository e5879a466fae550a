// Reads attributes in TensorFlow's shape inference, where the C API offers only those of types.
#pragma once

#include "cxx_api.h"
#include "protos.h"

namespace tfsmith::detail {

// Ends a shape function without an error. What it has not yet set stays unknown.
struct AttrsUnavailable {};

#ifdef TFSMITH_HAS_CXX_API

#define TFSMITH_INFERENCE_API(X)                                                                   \
  X(void, make_context, (void*, int, void*, void (*)(), void*, void*, void*, void*),               \
    "_ZN10tensorflow15shape_inference16InferenceContextC1EiRKNS_9AttrSliceERKNS_5OpDefERKSt6vecto" \
    "rINS0_11ShapeHandleESaIS9_EERKS8_IPKNS_6TensorESaISG_EESD_S8_ISt10unique_ptrIS8_INS0_12Shape" \
    "AndTypeESaISM_EESt14default_deleteISO_EESaISR_EE")                                            \
  X(void, destroy_context, (void*), "_ZN10tensorflow15shape_inference16InferenceContextD1Ev")      \
  X(void, empty_op, (), "_ZN10tensorflow24_OpDef_default_instance_E") /* data, never called */     \
  X(CxxStatus, serialize, (const void*, Buffer*),                                                  \
    "_ZN10tensorflow15MessageToBufferERKN6google8protobuf11MessageLiteEP9TF_Buffer")
TFSMITH_TABLE(InferenceApi, TFSMITH_INFERENCE_API);

// A release has one of these two. Before 2.9, its std::string is of the older ABI.
#define TFSMITH_FIND_API(X)                                                                   \
  X(const void*, find, (const void*, const CxxString&),                                       \
    "_ZNK10tensorflow9AttrSlice12FindByStringERKNSt7__cxx1112basic_stringIcSt11char_traitsIc" \
    "ESaIcEEE")
TFSMITH_TABLE(FindApi, TFSMITH_FIND_API);
#define TFSMITH_OLD_FIND_API(X)                                \
  X(const void*, find_old, (const void*, const char* const&), \
    "_ZNK10tensorflow9AttrSlice12FindByStringERKSs")
TFSMITH_TABLE(OldFindApi, TFSMITH_OLD_FIND_API);

struct ShapeAttrs : InferenceApi, FindApi, OldFindApi {
  // The place of the AttrSlice in an InferenceContext, in words, or 0 if it is not known.
  size_t place = 0;

  // Releases differ in that place. So this makes a context, and sees where its slice is put.
  TFSMITH_COLD ShapeAttrs() {
    const bool can_find = FindApi::bind(*this);
    const bool can_find_old = OldFindApi::bind(*this);
    if (!InferenceApi::bind(*this) || !(can_find || can_find_old)) return;
    alignas(16) void* context[1024] = {};
    void* slice[4] = {slice};
    void* empty_vector[3] = {};
    make_context(context, 0, slice, empty_op, empty_vector, empty_vector, empty_vector,
                 empty_vector);
    for (size_t at = 1; at < sizeof context / sizeof *context && !place; ++at) {
      if (context[at] == slice) place = at;
    }
    destroy_context(context);
  }

  TFSMITH_COLD const void* attr_value(const void* context, const char* name) const {
    const void* slice = static_cast<void* const*>(context) + place;
    const size_t size = std::strlen(name);
    if (find) return find(slice, {name, size});
    std::string old;  // its size, capacity and count of owners come before its text
    add_item(old, size);
    add_item(old, size);
    add_item(old, 0);
    const char* text = old.append(name).c_str() + 3 * sizeof(uint64_t);
    return find_old(slice, text);
  }
};

// The AttrReader of a TF_ShapeInferenceContext.
TFSMITH_LOCAL TFSMITH_COLD inline void read_shape_attr(const void* context, const char* name,
                                                       AttrKind kind, bool is_list,
                                                       std::string& items) {
  static const ShapeAttrs attrs;
  if (!attrs.place) throw AttrsUnavailable();
  const void* value = attrs.attr_value(context, name);
  if (!value) no_attr(name);
  Buffer buffer = {};
  attrs.serialize(value, &buffer);
  if (!buffer.data) throw std::bad_alloc();
  const std::string bytes(buffer.data, buffer.size);
  buffer.release(const_cast<char*>(buffer.data), buffer.size);
  read_attr_value({bytes.data(), bytes.data() + bytes.size()}, name, kind, is_list, items);
}

#else

inline void read_shape_attr(const void*, const char*, AttrKind, bool, std::string&) {
  throw AttrsUnavailable();
}

#endif

}  // namespace tfsmith::detail
