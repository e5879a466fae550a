// Puts each fragment of docs/ops/portable.md where it belongs, so that it is compiled.
#include <tfsmith/op.h>
#include <tfsmith/parallel.h>

#include <cmath>

using namespace tfsmith;

#include "attributes.inc"

void Scale::compute(Context& context) const {
#include "dispatch.inc"
  auto x = context.input<float>(0);
  auto y = context.output<float>(0, x.shape());
#include "threads.inc"
  const std::string key = "key";
#include "errors.inc"
}

TFSMITH_OP("Scale")
    .input("a: float")
    .input("b: float")
    .output("y: float")
#include "shape.inc"
    .kernel<Scale>();
