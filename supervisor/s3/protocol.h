// How derail-s3 and the supervisor take each request together.
//
// derail-s3 gets the listening TCP socket through its standard input, and ends when that closes. For each
// client's connection it opens one to the supervisor, and sends a `Hello`. A request's body is then received
// and staged, and only the step that makes it take effect needs the supervisor's consent:
//
//   Intent ->   <- Decision   (it takes effect)   Effect ->   <- any frame   (the client gets its reply)
//
// The supervisor does nothing else between a decision to go ahead and the effect. So requests take effect one
// at a time, and in the journal's order.
#pragma once

#include "derail/core/files.h"
#include "derail/inject/fault.h"

namespace derail::s3 {

// The answer is a bool: whether the client is a process of the job.
struct Hello {
  int client_port = 0;
};

struct Intent {
  enum class Problem { none, unknown_operation, unknown_bucket };

  std::string request;  // "PutObject"
  std::string name;     // "BUCKET/KEY", escaped as on the disk.
  FileOp op = FileOp::read;
  bool is_journalled = false;  // It reads or changes an object or an upload that exists, or makes one.
  std::string destination;     // For the end of a multipart upload.
  bool is_whole_object = false;
  // Each key of a batch has its own intent.
  bool follows_others = false;
  bool has_more = false;
  Problem problem = Problem::none;  // Then it is only noted, and no decision follows.
};

struct Decision {
  bool is_dropped = false;  // Its sender has died. Neither this nor an error is followed by an effect.
  std::optional<S3Error> error;
  Duration stall{};
  bool loses_reply = false;
  bool has_short_pages = false;
};

struct Effect {
  bool has_succeeded = false;
  Path file;                  // That holds the bytes which were read or written.
  std::vector<Path> changed;  // The entries that were made, replaced or removed, in that order.
};

}  // namespace derail::s3
