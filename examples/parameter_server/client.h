// A trainer's calls to all servers. Each throws an Error that names the server if it fails or misses the
// deadline.
#pragma once

#include <memory>

#include "options.h"

namespace parameter_server {

// Of the role that DERAIL_PS_ROLE names, which is "ps" by default.
std::vector<std::string> server_addresses();

class Client {
 public:
  Client(const Options& options, int trainer);
  ~Client();

  Values pull(const std::vector<int64_t>& keys, int64_t after_step);

  // In async mode this only waits for room in the queue.
  void push(Values gradients, int64_t step);
  void flush();

  void save(const std::string& folder, const std::string& part, int64_t since_step = 0);
  void load(const std::string& folder, int64_t step);

 private:
  class Servers;
  class Queue;

  std::unique_ptr<Servers> servers_;
  std::unique_ptr<Queue> queue_;
};

}  // namespace parameter_server
