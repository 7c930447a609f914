#include "derail/core/message.h"

#include <msgpack/null_visitor.hpp>
#include <msgpack/pack.hpp>
#include <msgpack/parse.hpp>
#include <msgpack/unpack.hpp>

#include "derail/core/error.h"
#include "derail/core/history.h"

namespace derail {
namespace {

struct MessageSink {
  std::string& out;

  void write(const char* bytes, size_t size) { out.append(bytes, size); }
};

// Accepts only the kinds of value that the encoder writes.
class MessageTokenizer : public msgpack::null_visitor {
 public:
  using Token = MessageDecoder::Token;

  explicit MessageTokenizer(std::vector<Token>& tokens) : tokens_(tokens) {}

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the library calls them on this type.
  bool visit_positive_integer(uint64_t value) {
    return add({Token::Kind::integer, static_cast<int64_t>(value)});
  }
  bool visit_negative_integer(int64_t value) { return add({Token::Kind::integer, value}); }
  bool visit_bin(const char* bytes, uint32_t size) { return add({Token::Kind::bytes, 0, {bytes, size}}); }
  bool start_array(uint32_t size) { return add({Token::Kind::array, size}); }

  static bool visit_nil() { return false; }
  static bool visit_boolean(bool /*value*/) { return false; }
  static bool visit_float32(float /*value*/) { return false; }
  static bool visit_float64(double /*value*/) { return false; }
  static bool visit_str(const char* /*text*/, uint32_t /*size*/) { return false; }
  static bool visit_ext(const char* /*bytes*/, uint32_t /*size*/) { return false; }
  static bool start_map(uint32_t /*size*/) { return false; }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

 private:
  bool add(const Token& token) {
    tokens_.push_back(token);
    return true;
  }

  std::vector<Token>& tokens_;
};

}  // namespace

void MessageEncoder::write(const std::string& bytes) {
  MessageSink sink{out_};
  msgpack::packer(sink).pack_bin(bytes.size()).pack_bin_body(bytes.data(), bytes.size());
}

void MessageEncoder::write_integer(int64_t value) {
  MessageSink sink{out_};
  msgpack::packer(sink).pack_int64(value);
}

void MessageEncoder::write_array_size(size_t size) {
  MessageSink sink{out_};
  msgpack::packer(sink).pack_array(size);
}

void MessageEncoder::write(const Event& event) { write<Event>(event); }

// Events are sent as they happen, before any is folded.
void MessageEncoder::write(const StepsFolded& /*fold*/) { throw Error("folded steps cannot be sent"); }

MessageDecoder::MessageDecoder(std::string_view bytes) {
  tokens_.reserve(32);
  MessageTokenizer tokenizer(tokens_);
  size_t end = 0;
  require(msgpack::parse(bytes.data(), bytes.size(), end, tokenizer) && end == bytes.size());
}

void MessageDecoder::read(Event& event) { read<Event>(event); }

void MessageDecoder::read(StepsFolded& /*fold*/) { require(false); }

void MessageDecoder::require(bool is_well_formed) {
  if (!is_well_formed) throw Error("a message between derail's processes is malformed");
}

const MessageDecoder::Token& MessageDecoder::take(Token::Kind kind) {
  require(next_ < tokens_.size() && tokens_[next_].kind == kind);
  return tokens_[next_++];
}

}  // namespace derail
