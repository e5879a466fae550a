// ICU's own source, made to read the tables of encodings that TensorFlow's tree holds. Those are
// named for ICU 69, and their format has not changed since.
#include "unicode/utypes.h"

#undef U_ICUDATA_NAME
#define U_ICUDATA_NAME "icudt69l"

#include "common/udata.cpp"

// Only a library with the kernels that decode text has the tables.
extern "C" const void* uprv_getICUData_conversion() __attribute__((weak));

static const bool has_tables = [] {
  UErrorCode status = U_ZERO_ERROR;
  if (!uprv_getICUData_conversion) return false;
  udata_setCommonData(uprv_getICUData_conversion(), &status);
  return U_SUCCESS(status) != 0;
}();
