// Reads attributes from protocol buffers that TensorFlow itself has just serialized.
#pragma once

#include "../attrs.h"

namespace tfsmith::detail {

struct Bytes {
  const char *begin, *end;
};

// Steps through the fields of a message. A field has a `value`, or else `bytes`.
struct Fields {
  Bytes rest;
  int number = 0;
  uint64_t value = 0;
  Bytes bytes = {};

  TFSMITH_COLD uint64_t varint() {
    uint64_t sum = 0;
    for (int shift = 0;; shift += 7) {
      const unsigned char byte = static_cast<unsigned char>(*rest.begin++);
      sum |= uint64_t(byte & 127) << shift;
      if (byte < 128) return sum;
    }
  }

  TFSMITH_COLD uint64_t fixed(int width) {
    uint64_t sum = 0;
    for (int at = 0; at < width; ++at) sum |= uint64_t(uint8_t(*rest.begin++)) << 8 * at;
    return sum;
  }

  TFSMITH_COLD bool next() {
    if (rest.begin == rest.end) return false;
    enum WireType { Fixed64 = 1, WithLength = 2, Fixed32 = 5 };
    const uint64_t tag = varint();
    const int wire = int(tag & 7);
    number = int(tag >> 3);
    if (wire == Fixed64) {
      value = fixed(8);
    } else if (wire == Fixed32) {
      value = fixed(4);
    } else {
      value = varint();
    }
    bytes = {rest.begin, rest.begin};
    if (wire == WithLength) bytes.end += value;
    rest.begin = bytes.end;
    return true;
  }
};

// Returns the first field of that number, or nothing.
TFSMITH_COLD inline Bytes field(Bytes message, int number) {
  for (Fields fields{message}; fields.next();) {
    if (fields.number == number) return fields.bytes;
  }
  return {};
}

TFSMITH_COLD inline bool equals(Bytes bytes, const char* text) {
  const size_t size = std::strlen(text);
  return size_t(bytes.end - bytes.begin) == size && std::memcmp(bytes.begin, text, size) == 0;
}

// Appends the items of an AttrValue, as an AttrReader does.
TFSMITH_COLD inline void read_attr_value(Bytes attr, const char* name, AttrKind kind, bool is_list,
                                         std::string& items) {
  Fields outer{attr};
  const int list_field = 1;
  const int wanted_field = is_list ? list_field : int(kind);
  if (!outer.next() || outer.number != wanted_field) wrong_attr_kind(name, kind, is_list);
  for (Fields fields{is_list ? outer.bytes : attr}; fields.next();) {
    if (fields.number != int(kind)) wrong_attr_kind(name, kind, is_list);
    if (!is_list || kind == AttrKind::String) {
      add_item(items, fields.value, kind == AttrKind::String ? fields.bytes.begin : nullptr);
      continue;
    }
    for (Fields packed{fields.bytes}; packed.rest.begin != packed.rest.end;) {
      add_item(items, kind == AttrKind::Float ? packed.fixed(4) : packed.varint());
    }
  }
}

enum NodeDefField { NodeName = 1, NodeOp = 2, NodeAttr = 5 };

// The AttrReader of a NodeDef, whose source is its Bytes.
TFSMITH_COLD inline void read_node_attr(const void* node, const char* name, AttrKind kind,
                                        bool is_list, std::string& items) {
  for (Fields fields{*static_cast<const Bytes*>(node)}; fields.next();) {
    if (fields.number == NodeAttr && equals(field(fields.bytes, 1), name)) {
      return read_attr_value(field(fields.bytes, 2), name, kind, is_list, items);
    }
  }
  no_attr(name);
}

}  // namespace tfsmith::detail
