// One client's HTTP/1.1 connection. Only http.cc includes Boost.Beast.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>

#include "derail/core/descriptor.h"

namespace derail::s3 {

using Fields = std::map<std::string, std::string>;

struct Request {
  std::string method;
  std::string path;  // Decoded, as is the query.
  Fields query;
  Fields headers;  // With their names in lower case.
};

struct Response {
  unsigned status = 200;
  Fields headers;
  std::string text;

  // In place of the text.
  ScopedFd file;
  uint64_t offset = 0;
  uint64_t size = 0;
};

// Empty if there is none.
const std::string& value_of(const Fields& fields, const std::string& name);

std::string percent_decoded(std::string_view text);

// All throw an exception once the connection is broken.
class HttpConnection {
 public:
  explicit HttpConnection(ScopedFd socket);
  ~HttpConnection();

  // Nothing if the client has closed it.
  std::optional<Request> next_request();

  // 0 at the body's end.
  size_t read_body(std::span<char> buffer);

  // Passes over the rest of the request's body first. False if the client wants the connection closed.
  bool send(const Response& response);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace derail::s3
