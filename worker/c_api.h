/* The worker library for C and for other languages, in libderail_worker.so. worker.h says what each call
 * does.
 *
 * Functions only get added here. Each returns a derail_status unless it says otherwise. */
#pragma once

#include <stddef.h> /* NOLINT(modernize-deprecated-headers) */
#include <stdint.h> /* NOLINT(modernize-deprecated-headers) */

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

enum derail_status {
  DERAIL_OK,
  DERAIL_ERROR,
  DERAIL_INTERRUPTED,
  DERAIL_PEER_LOST,
  DERAIL_TIMED_OUT,
  DERAIL_OUT_OF_MEMORY
};

/* The message of this thread's last failure. */
const char* derail_last_error(void);

int derail_identify(int* rank, int* world_size, int* attempt);
int derail_report(const char* name, double value);
int derail_step(int64_t finished_step);
int derail_epoch(int64_t beginning_epoch);
int derail_point(const char* name);
int derail_offer(const char* name, float* values, size_t count);
int derail_state(const char* name, void* bytes, size_t size);
int derail_saved(int64_t step);
int derail_resumed(int64_t step);

/* A negative time-out is none. */
int derail_barrier(double timeout_seconds);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
