// Takes libFuzzer's place in an ordinary build: runs a target once on each file that is named.
#include <cstdio>

#include "harness.h"

int main(int count, char** arguments) {
  for (int index = 1; index < count; ++index) {
    std::fprintf(stderr, "Running: %s\n", arguments[index]);
    derail::fuzz::try_input(derail::read_file(arguments[index]));
  }
  return count > 1 ? 0 : 2;
}
