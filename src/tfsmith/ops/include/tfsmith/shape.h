// Shapes, as kernels and shape functions both see them.
#pragma once

#include <initializer_list>
#include <vector>

#include "errors.h"

namespace tfsmith {

// A size or a rank that a shape function cannot know. A kernel's tensors never have one.
inline constexpr int64_t unknown = -1;

// The sizes of a tensor's axes. Shape{} is a scalar's. A negative axis counts from the last.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> dims) { assign(dims.begin(), int(dims.size())); }
  Shape(const std::vector<int64_t>& dims) { assign(dims.data(), int(dims.size())); }
  TFSMITH_TINY Shape(const Shape& other) { assign(other.begin(), other.rank_); }
  TFSMITH_TINY Shape& operator=(const Shape& other) {
    if (this != &other) assign(other.begin(), other.rank_);
    return *this;
  }
  TFSMITH_TINY ~Shape() { delete[] many_; }

  // The shape of that rank whose sizes are unknown. By default not even the rank is known.
  TFSMITH_TINY static Shape any(int rank = int(unknown)) {
    Shape shape;
    shape.assign(nullptr, rank < 0 ? int(unknown) : rank);
    return shape;
  }

  TFSMITH_TINY int rank() const { return rank_; }
  int64_t operator[](int axis) const { return rank_ < 0 ? unknown : begin()[index(axis)]; }
  TFSMITH_TINY const int64_t* begin() const { return many_ ? many_ : few_; }
  TFSMITH_TINY const int64_t* end() const { return begin() + (rank_ < 0 ? 0 : rank_); }
  TFSMITH_TINY int64_t* begin() { return many_ ? many_ : few_; }
  TFSMITH_TINY int64_t* end() { return begin() + (rank_ < 0 ? 0 : rank_); }

  // The number of elements. It is unknown if any size is, or if it does not fit in 63 bits.
  int64_t size() const {
    int64_t count = 1;
    for (int64_t dim : *this) {
      if (dim < 0 || (dim && count > INT64_MAX / dim)) return unknown;
      count *= dim;
    }
    return rank_ < 0 ? unknown : count;
  }

  // This shape with one axis resized.
  Shape with(int axis, int64_t size) const {
    Shape changed = *this;
    if (rank_ >= 0) changed.begin()[index(axis)] = size;
    return changed;
  }

  // The axes from `first` up to `last`, as in Python's shape[first:last].
  Shape slice(int first, int last = INT32_MAX) const {
    if (rank_ < 0) return any();
    const int from = clamp(first);
    const int to = clamp(last);
    Shape part;
    part.assign(begin() + from, to > from ? to - from : 0);
    return part;
  }

  // This shape, if it can have that rank. Otherwise it fails with InvalidArgument.
  Shape with_rank(int wanted) const {
    if (rank_ < 0) return any(wanted);
    require(rank_ == wanted, "expected rank ", wanted, ", but the shape is ", *this);
    return *this;
  }

  // What is known from both. Fails with InvalidArgument if they cannot be the same.
  Shape merge(const Shape& other) const {
    if (rank_ < 0) return other;
    if (other.rank_ < 0) return *this;
    Shape merged = *this;
    bool agree = rank_ == other.rank_;
    for (int axis = 0; agree && axis < rank_; ++axis) {
      int64_t& ours = merged.begin()[axis];
      const int64_t theirs = other.begin()[axis];
      if (ours == unknown) ours = theirs;
      agree = theirs == unknown || theirs == ours;
    }
    require(agree, "the shapes ", *this, " and ", other, " must be equal");
    return merged;
  }

  // The axes of one shape, then those of the other.
  friend Shape operator+(const Shape& first, const Shape& second) {
    if (first.rank_ < 0 || second.rank_ < 0) return any();
    Shape both = any(first.rank_ + second.rank_);
    int64_t* next = both.begin();
    for (int64_t dim : first) *next++ = dim;
    for (int64_t dim : second) *next++ = dim;
    return both;
  }
  friend bool operator==(const Shape& a, const Shape& b) {
    bool same = a.rank_ == b.rank_;
    for (int axis = 0; same && axis < a.rank_; ++axis) same = a.begin()[axis] == b.begin()[axis];
    return same;
  }
  friend bool operator!=(const Shape& a, const Shape& b) { return !(a == b); }

  TFSMITH_COLD friend void append(std::string& text, const Shape& shape) {
    text.append(shape.rank_ < 0 ? "[..." : "[");
    for (const int64_t& dim : shape) {
      if (&dim != shape.begin()) text.append(", ");
      if (dim == unknown) {
        append(text, "?");
      } else {
        append(text, dim);
      }
    }
    text.append("]");
  }

 private:
  friend class AnyTensor;
  static constexpr int few = 6;  // up to this rank, a shape allocates nothing

  TFSMITH_SHARED void assign(const int64_t* dims, int rank) {
    int64_t* many = rank > few ? new int64_t[size_t(rank)] : nullptr;
    delete[] many_;
    many_ = many;
    rank_ = rank;
    for (int64_t& dim : *this) dim = dims ? *dims++ : unknown;
  }

  int index(int axis) const {
    require(axis >= -rank_ && axis < rank_, "the shape ", *this, " has no axis ", axis);
    return axis < 0 ? axis + rank_ : axis;
  }

  int clamp(int at) const {
    if (at < -rank_) return 0;
    if (at < 0) return at + rank_;
    if (at > rank_) return rank_;
    return at;
  }

  int64_t few_[few] = {};
  int64_t* many_ = nullptr;
  int rank_ = 0;
};

}  // namespace tfsmith
