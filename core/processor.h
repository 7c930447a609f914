// With supervisor/process/registers.cc, this is all the code that depends on the processor.
#pragma once

#if !defined(__x86_64__)
#error "derail runs on x86-64 only"
#endif

namespace derail {

// One turn of a spinning wait.
inline void relax_processor() { __builtin_ia32_pause(); }

}  // namespace derail
