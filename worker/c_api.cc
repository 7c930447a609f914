#include "derail/worker/c_api.h"

#include "derail/worker/worker.h"

namespace {

using derail::Worker;

thread_local std::string last_error;

template <typename Call>
int guarded(const Call& call) {
  const auto fail = [](const std::exception& error, derail_status status) {
    last_error = error.what();
    return status;
  };
  try {
    call(Worker::current());
    return DERAIL_OK;
  } catch (const derail::Interrupted& error) {
    return fail(error, DERAIL_INTERRUPTED);
  } catch (const derail::PeerLost& error) {
    return fail(error, DERAIL_PEER_LOST);
  } catch (const derail::CollectiveTimeout& error) {
    return fail(error, DERAIL_TIMED_OUT);
  } catch (const std::bad_alloc& error) {
    return fail(error, DERAIL_OUT_OF_MEMORY);
  } catch (const std::exception& error) {
    return fail(error, DERAIL_ERROR);
  }
}

}  // namespace

const char* derail_last_error() { return last_error.c_str(); }

int derail_identify(int* rank, int* world_size, int* attempt) {
  return guarded([&](Worker& worker) {
    *rank = worker.rank();
    *world_size = worker.world_size();
    *attempt = worker.attempt();
  });
}

int derail_report(const char* name, double value) {
  return guarded([&](Worker& worker) { worker.report(name, value); });
}
int derail_step(int64_t finished_step) {
  return guarded([&](Worker& worker) { worker.step(finished_step); });
}
int derail_epoch(int64_t beginning_epoch) {
  return guarded([&](Worker& worker) { worker.epoch(beginning_epoch); });
}
int derail_point(const char* name) {
  return guarded([&](Worker& worker) { worker.point(name); });
}
int derail_offer(const char* name, float* values, size_t count) {
  return guarded([&](Worker& worker) { worker.point(name, {values, count}); });
}
int derail_state(const char* name, void* bytes, size_t size) {
  return guarded([&](Worker& worker) { worker.state(name, {static_cast<std::byte*>(bytes), size}); });
}
int derail_saved(int64_t step) {
  return guarded([&](Worker& worker) { worker.saved(step); });
}
int derail_resumed(int64_t step) {
  return guarded([&](Worker& worker) { worker.resumed(step); });
}

int derail_barrier(double timeout_seconds) {
  constexpr double year = 365 * 86400.0;
  derail::Timeout timeout;
  if (timeout_seconds >= 0 && timeout_seconds < year) timeout = derail::from_seconds(timeout_seconds);
  return guarded([&](Worker& worker) { worker.barrier(timeout); });
}
