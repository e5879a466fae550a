// All that TensorFlow Lite takes from FlatBuffers' library, which conda-forge's build is for x86-64.
#include <locale.h>

#include "flatbuffers/util.h"

namespace flatbuffers {

ClassicLocale::ClassicLocale() : locale_(newlocale(LC_ALL_MASK, "C", nullptr)) {}
ClassicLocale::~ClassicLocale() { freelocale(locale_); }
ClassicLocale ClassicLocale::instance_;

}  // namespace flatbuffers
