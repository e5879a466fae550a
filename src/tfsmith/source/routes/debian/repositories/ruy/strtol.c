/* Debian's ruy calls strtol by the name that it has from glibc 2.38 on. */
long strtol(const char* text, char** end, int base);

__attribute__((visibility("hidden"))) long __isoc23_strtol(const char* text, char** end, int base) {
  return strtol(text, end, base);
}
