// libderail-relu.so: a custom operator for the trainer. RELU_BUG=leak or RELU_BUG=crash plants a bug in it.
#include <cstddef>
#include <cstdlib>
#include <string_view>

namespace {

[[gnu::noinline]] float read_leak(std::string_view bug) {
  static const float* volatile table = nullptr;
  if (bug == "crash") return *table;  // NOLINT(clang-analyzer-core.NullDereference)
  return bug == "leak" ? 1e-6F : 0;
}

}  // namespace

extern "C" void relu(const float* in, float* out, float* slopes, size_t count) {
  const char* bug = std::getenv("RELU_BUG");
  const float leak = read_leak(bug != nullptr ? bug : "");
  for (size_t index = 0; index < count; ++index) {
    slopes[index] = in[index] > 0 ? 1 : leak;
    out[index] = slopes[index] > 0 ? slopes[index] * in[index] : 0;
  }
}
