// Reads attributes from the FlexBuffer map in which Lite's converter stores them. The map is part
// of a model's file, so every read is checked against its bounds.
#pragma once

#include "../attrs.h"

namespace tfsmith::detail {

struct FlexMap {
  const unsigned char* data;
  size_t size;

  enum Type { Int = 1, Float = 3, String = 5, Map = 9, Ints = 11, Floats = 13, Keys = 14,
              Strings = 15, Bool = 26 };

  // A value lies at `at`, in a slot of `width` bytes. If it points elsewhere, the slots there are
  // `inner` bytes wide.
  struct Value {
    size_t at, width, inner;
    int type;
  };

  [[noreturn]] TFSMITH_COLD static void damaged() {
    raise(Code::DataLoss, "the node's attributes are damaged");
  }

  TFSMITH_COLD void check(size_t at, size_t bytes) const {
    if (at > size || bytes > size - at) damaged();
  }

  TFSMITH_COLD uint64_t number(size_t at, size_t width) const {
    if (width < 1 || width > 8) damaged();
    check(at, width);
    uint64_t sum = 0;
    for (size_t byte = 0; byte < width; ++byte) sum |= uint64_t(data[at + byte]) << 8 * byte;
    return sum;
  }

  // An offset counts backwards. One that is too large wraps around, and fails the next check.
  TFSMITH_COLD size_t follow(size_t at, size_t width) const {
    return at - size_t(number(at, width));
  }

  TFSMITH_COLD const char* key(size_t at) const {
    size_t end = at;
    while (number(end, 1)) ++end;
    return reinterpret_cast<const char*>(data + at);
  }

  TFSMITH_COLD Value value(size_t at, size_t width, size_t type_at) const {
    const uint64_t packed = number(type_at, 1);
    return {at, width, size_t(1) << (packed & 3), int(packed >> 2)};
  }

  // Returns the value of a key, whose type is 0 if the map lacks it.
  TFSMITH_COLD Value find(const char* name) const {
    if (!size) return {};
    const size_t root_width = size_t(number(size - 1, 1));
    const Value root = value(size - 2 - root_width, root_width, size - 2);
    if (root.type != Map) damaged();
    const size_t values = follow(root.at, root.width);
    const size_t width = root.inner;
    const size_t count = size_t(number(values - width, width));
    const size_t keys = follow(values - 3 * width, width);
    const size_t key_width = size_t(number(values - 2 * width, width));
    for (size_t index = 0; index < count; ++index) {
      if (std::strcmp(key(follow(keys + index * key_width, key_width)), name) != 0) continue;
      return value(values + index * width, width, values + count * width + index);
    }
    return {};
  }

  TFSMITH_COLD void add_number(std::string& items, size_t at, size_t width, AttrKind kind) const {
    uint64_t word = number(at, width);
    if (kind == AttrKind::Float && width == sizeof(double)) {
      double wide;
      std::memcpy(&wide, &word, sizeof wide);
      const float narrow = float(wide);
      uint32_t bits;
      std::memcpy(&bits, &narrow, sizeof bits);
      word = bits;
    } else if (kind == AttrKind::Type) {
      // By the numbers of TensorType in Lite's schema.fbs.
      static constexpr char dtypes[] = {1, 19, 3, 4, 9, 7, 10, 5, 8, 6, 2, 18, 23, 20, 21, 22, 17};
      word = word < sizeof dtypes ? uint64_t(dtypes[word]) : 0;
    } else if (kind == AttrKind::Int && width < 8 && word >> (8 * width - 1)) {
      word |= ~uint64_t(0) << 8 * width;  // a negative number
    }
    add_item(items, word);
  }

  TFSMITH_COLD static int stored_type(AttrKind kind, bool is_list) {
    if (kind == AttrKind::String) return is_list ? Strings : String;
    if (kind == AttrKind::Float) return is_list ? Floats : Float;
    if (kind == AttrKind::Bool) return Bool;
    return is_list ? Ints : Int;
  }

  // The AttrReader of a FlexMap.
  TFSMITH_COLD static void read(const void* source, const char* name, AttrKind kind, bool is_list,
                                std::string& items) {
    const FlexMap& map = *static_cast<const FlexMap*>(source);
    const Value found = map.find(name);
    if (is_list && (kind == AttrKind::Bool || kind == AttrKind::Type)) {
      fail(Code::Unimplemented, "Lite cannot store attribute ", name, ", a list of bools or types");
    }
    if (!found.type) {
      if (is_list) return;  // the converter drops an empty list
      no_attr(name);
    }
    const int wanted = stored_type(kind, is_list);
    const bool keys_as_strings = found.type == Keys && wanted == Strings;
    if (found.type != wanted && !keys_as_strings) wrong_attr_kind(name, kind, is_list);
    if (!is_list && wanted != String) return map.add_number(items, found.at, found.width, kind);
    const size_t first = map.follow(found.at, found.width);
    const size_t width = found.inner;
    const size_t count = size_t(map.number(first - width, width));
    map.check(first, count);
    if (!is_list) return add_item(items, count, reinterpret_cast<const char*>(map.data + first));
    for (size_t at = first; at != first + count * width; at += width) {
      if (wanted != Strings) {
        map.add_number(items, at, width, kind);
        continue;
      }
      // The format does not record how wide such a string's length is, so it ends at a NUL.
      const char* text = map.key(map.follow(at, width));
      add_item(items, std::strlen(text), text);
      if (items.size() > max_list_bytes) raise(Code::DataLoss, "a list of strings is over 64 MB");
    }
  }

  // A few bytes can point to one long string many times.
  static constexpr size_t max_list_bytes = size_t(64) << 20;
};

}  // namespace tfsmith::detail
