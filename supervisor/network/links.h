// A network namespace for each task, with one interface whose other end only derail reads.
//
// It all lies within namespaces that the supervisor has made, and goes away with it.
#pragma once

#include <functional>
#include <vector>

#include "derail/core/descriptor.h"

namespace derail {

class Links {
 public:
  static constexpr const char* interface = "eth0";

  // The caller must have a single thread. It moves into an empty network namespace, which gets the other
  // ends.
  explicit Links(size_t tasks);
  Links(const Links&) = delete;
  Links& operator=(const Links&) = delete;
  ~Links();

  // For a task's process, before its program.
  void enter(int rank) const;

  // Readable when `receive` has something.
  int descriptor() const { return socket_.get(); }

  // Both are for one thread at a time. Frames are as in inject/network/frame.h, and one for no task is
  // dropped.
  void receive(const std::function<void(std::string_view)>& on_frame);
  void send(int rank, std::string_view frame) const;

 private:
  void add(int rank, int home);
  void open_ring();

  std::vector<ScopedFd> namespaces_;
  std::vector<int> ends_;  // The indexes of our interfaces.
  ScopedFd socket_;
  char* ring_ = nullptr;
  size_t next_ = 0;
};

}  // namespace derail
