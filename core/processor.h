// With supervisor/process/registers.* and the flag in cmake/modules.cmake, this is all that depends on the
// processor.
#pragma once

#if !defined(__x86_64__)
#error "derail runs on x86-64 only"
#endif

namespace derail {

// One turn of a spinning wait.
inline void relax_processor() { __builtin_ia32_pause(); }

// Whether code that was compiled for wide vectors may run here.
inline bool has_wide_vectors() { return __builtin_cpu_supports("avx2") != 0; }

template <typename Loop>
[[gnu::target("avx2"), gnu::flatten]] void run_with_wide_vectors(const Loop& loop) {
  loop();
}

// Compiles the loop twice, and runs the version that suits this processor.
template <typename Loop>
void run_vectorised(const Loop& loop) {
  has_wide_vectors() ? run_with_wide_vectors(loop) : loop();
}

}  // namespace derail
