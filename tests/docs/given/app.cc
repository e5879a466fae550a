// Fails if the linker dropped the library that makes sessions.
#include "tensorflow/core/public/session.h"

int main() { return tensorflow::NewSession(tensorflow::SessionOptions()) ? 0 : 1; }
