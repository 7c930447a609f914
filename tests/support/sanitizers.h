// For the few tests that cannot work under a sanitizer.
#pragma once

namespace derail::test {

#ifdef DERAIL_SANITIZE
inline constexpr bool is_sanitized = true;
#else
inline constexpr bool is_sanitized = false;
#endif

}  // namespace derail::test
