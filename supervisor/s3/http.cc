#include "derail/supervisor/s3/http.h"

#include <sys/sendfile.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <charconv>

#include "derail/core/error.h"
#include "derail/core/text.h"

namespace derail::s3 {
namespace {

namespace http = boost::beast::http;

constexpr uint32_t most_header_bytes = 64 << 10;
constexpr size_t receive_bytes = 64 << 10;

boost::asio::io_context& context() {
  static boost::asio::io_context only;
  return only;
}

std::string form_decoded(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  return percent_decoded(spaced);
}

Request request_of(const http::request_header<>& header) {
  const std::string_view target(header.target().data(), header.target().size());
  const size_t mark = std::min(target.find('?'), target.size());
  Request request{std::string(header.method_string()), percent_decoded(target.substr(0, mark))};
  for (const std::string_view pair : split(target.substr(std::min(mark + 1, target.size())), '&')) {
    const size_t equals = std::min(pair.find('='), pair.size());
    if (!pair.empty())
      request.query[form_decoded(pair.substr(0, equals))] =
          form_decoded(pair.substr(std::min(equals + 1, pair.size())));
  }
  for (const auto& field : header)
    request.headers[lowercase(std::string(field.name_string()))] = std::string(field.value());
  return request;
}

}  // namespace

const std::string& value_of(const Fields& fields, const std::string& name) {
  static const std::string none;
  const auto found = fields.find(name);
  return found != fields.end() ? found->second : none;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    unsigned char byte = 0;
    const char* digits = text.data() + at + 1;
    const bool is_escape = text[at] == '%' && at + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(byte) : text[at];
    at += is_escape ? 2 : 0;
  }
  return decoded;
}

struct HttpConnection::State {
  boost::asio::ip::tcp::socket socket{context()};
  boost::beast::flat_buffer buffer;
  std::optional<http::request_parser<http::buffer_body>> parser;
  bool awaits_continue = false;
};

HttpConnection::HttpConnection(ScopedFd socket) : state_(std::make_unique<State>()) {
  state_->socket.assign(boost::asio::ip::tcp::v4(), socket.release());
  state_->socket.set_option(boost::asio::ip::tcp::no_delay(true));
  state_->buffer.reserve(receive_bytes);
}

HttpConnection::~HttpConnection() = default;

std::optional<Request> HttpConnection::next_request() {
  auto& parser = state_->parser.emplace();
  parser.header_limit(most_header_bytes);
  parser.body_limit(UINT64_MAX);
  boost::system::error_code error;
  http::read_header(state_->socket, state_->buffer, parser, error);
  if (error) return std::nullopt;
  state_->awaits_continue = boost::beast::iequals(parser.get()[http::field::expect], "100-continue");
  return request_of(parser.get());
}

size_t HttpConnection::read_body(std::span<char> buffer) {
  if (std::exchange(state_->awaits_continue, false))
    http::write(state_->socket, http::response<http::empty_body>(http::status::continue_, 11));
  auto& parser = *state_->parser;
  if (parser.is_done()) return 0;
  auto& body = parser.get().body();
  body.data = buffer.data();
  body.size = buffer.size();
  boost::system::error_code error;
  http::read(state_->socket, state_->buffer, parser, error);
  if (error && error != http::error::need_buffer) throw Error(error.message());
  return buffer.size() - body.size;
}

bool HttpConnection::send(const Response& response) {
  for (std::array<char, 4096> ignored; read_body(ignored) > 0;) continue;
  const auto& request = state_->parser->get();
  const bool has_body = request.method() != http::verb::head;
  http::response<http::string_body> message(static_cast<http::status>(response.status), 11);
  for (const auto& [name, value] : response.headers) message.set(name, value);
  message.keep_alive(request.keep_alive());
  if (response.status != 204 && response.status != 304)
    message.content_length(response.file ? response.size : response.text.size());
  if (has_body) message.body() = response.text;
  http::write(state_->socket, message);
  auto offset = static_cast<off_t>(response.offset);
  for (uint64_t left = response.file && has_body ? response.size : 0; left > 0;) {
    const ssize_t sent = sendfile(state_->socket.native_handle(), response.file.get(), &offset, left);
    if (sent <= 0) throw Error("cannot send an object");
    left -= sent;
  }
  return request.keep_alive();
}

}  // namespace derail::s3
