// The supervisor's end of the S3 endpoint: its port, the variables that lead clients there, and the
// connections of derail-s3 (s3/protocol.h).
//
// A port on loopback is open to every user. So a client is served only if it was seen to connect from one of
// the job's processes, which also tells whose its requests are.
#pragma once

#include "derail/core/frames.h"
#include "derail/supervisor/intercept/decode.h"
#include "derail/supervisor/loop/event_loop.h"
#include "derail/supervisor/s3/protocol.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail {

class BucketEndpoint {
 public:
  struct Sender {
    pid_t process = 0;
    pid_t thread = 0;  // That has sent last.
    int fd = -1;
    uint64_t thread_pointer = 0;
  };
  // Connections are numbered from 1. Each intent has to get one `reply`, or one `carry_out` and a `reply`.
  using Listener = std::function<void(int connection, const Sender&, const s3::Intent&)>;

  // `server` is the socket of derail-s3. The caller must be in the job's network namespace.
  BucketEndpoint(const Workspace& workspace, int server, EventLoop& loop, Listener listener);

  // Also takes out what would lead to the user's real account.
  void add_variables(Environment& environment) const;

  // Once the call has returned. False if it has gone elsewhere.
  bool note_connect(const DecodedCall& call, pid_t process);
  void note_send(const DecodedCall& call, pid_t process);
  bool has_lost_a_client() const { return has_lost_a_client_; }
  pid_t server() const { return server_; }  // Once it has passed a request on.

  s3::Effect carry_out(int connection, const s3::Decision& decision);
  void reply(int connection, const s3::Decision& decision = {});

 private:
  struct Connection {
    FrameReader stream;
    EventLoop::Handle watch;
    int client_port = 0;
  };

  void accept_connections();
  void read_from(int number);
  bool is_the_jobs(int client_port) const;

  EventLoop& loop_;
  Listener listener_;
  int port_ = 0;
  pid_t server_ = 0;
  ScopedFd socket_;
  EventLoop::Handle watch_;
  std::map<int, Connection> connections_;
  int count_ = 0;
  bool has_lost_a_client_ = false;
  std::map<int, Sender> senders_;  // By the client's port.
  std::map<std::pair<pid_t, int>, int>
      ports_;                  // By process and file descriptor. 0 for what is no connection to here.
  std::set<int> descriptors_;  // That any process has had a connection under.
};

}  // namespace derail
