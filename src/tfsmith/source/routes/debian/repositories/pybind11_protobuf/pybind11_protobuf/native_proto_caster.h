#pragma once

namespace pybind11_protobuf {

inline void ImportNativeProtoCasters() {}

}  // namespace pybind11_protobuf
