#pragma once

#include "pybind11/stl.h"

namespace pybind11::google {

inline void ImportStatusModule() {}

}  // namespace pybind11::google
