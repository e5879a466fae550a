// All that eager mode takes from LLVM: casts between classes that have a static `classof`.
#pragma once

#include <type_traits>

namespace llvm {

template <typename To, typename From>
bool isa(const From* value) {
  if constexpr (std::is_base_of_v<To, From>) {
    return true;
  } else {
    return To::classof(value);
  }
}

template <typename To, typename From>
auto* dyn_cast(From* value) {
  using Result = std::conditional_t<std::is_const_v<From>, const To, To>;
  return isa<To>(value) ? static_cast<Result*>(value) : nullptr;
}

}  // namespace llvm
