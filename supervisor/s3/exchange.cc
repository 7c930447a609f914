#include "derail/supervisor/s3/exchange.h"

#include <charconv>
#include <thread>

#include "derail/core/text.h"
#include "derail/supervisor/s3/checksums.h"

namespace derail::s3 {
namespace {

constexpr size_t piece_bytes = 256 << 10;
constexpr size_t longest_chunk_line = 4096;
constexpr size_t largest_document = 8 << 20;
constexpr std::string_view checksum_prefix = "x-amz-checksum-";

using Sink = std::function<void(std::string_view)>;

// The encoding aws-chunked, which lies within HTTP's own: lines with sizes between the data, and then
// headers.
class ChunkDecoder {
 public:
  ChunkDecoder(Sink take, Fields& trailers) : take_(std::move(take)), trailers_(trailers) {}

  bool has_ended() const { return has_ended_; }

  void add(std::string_view bytes) {
    while (!bytes.empty()) {
      const size_t count = left_ > 0 ? std::min<uint64_t>(left_, bytes.size())
                                     : std::min(bytes.find('\n'), bytes.size() - 1) + 1;
      if (left_ > 0) {
        take_(bytes.substr(0, count));
        left_ -= count;
      } else if (line_.append(bytes.substr(0, count)).size() > longest_chunk_line) {
        throw Failure(400, "InvalidRequest", "A chunk's header is too long.");
      } else if (line_.ends_with('\n')) {
        read_line(trim(std::exchange(line_, "")));
      }
      bytes.remove_prefix(count);
    }
  }

 private:
  void read_line(std::string_view line) {
    if (line.empty()) return;
    if (const size_t colon = line.find(':'); has_ended_) {
      if (colon != std::string_view::npos)
        trailers_[lowercase(line.substr(0, colon))] = trim(line.substr(colon + 1));
    } else if (std::from_chars(line.data(), line.data() + line.size(), left_, 16).ec != std::errc()) {
      throw Failure(400, "InvalidRequest", "A chunk has no size.");
    } else {
      has_ended_ = left_ == 0;
    }
  }

  Sink take_;
  Fields& trailers_;
  std::string line_;
  uint64_t left_ = 0;
  bool has_ended_ = false;
};

Failure failure_of(S3Error error, const std::string& request) {
  if (error == S3Error::access_denied) return {403, "AccessDenied", "Access denied, as derail was told to."};
  if (error == S3Error::slow_down)
    return {503, "SlowDown", "Send fewer requests. derail was told to say so."};
  const bool answers_early =
      request == "CopyObject" || request == "UploadPartCopy" || request == "CompleteMultipartUpload";
  return {error == S3Error::error_in_200 && answers_early ? 200U : 500U, "InternalError",
          "An internal error, which derail has injected."};
}

}  // namespace

int64_t Exchange::number(const std::string& name, int64_t otherwise, int64_t least, int64_t most) const {
  const std::optional<int64_t> given =
      request.query.contains(name) ? parse_integer(parameter(name)) : otherwise;
  if (!given || *given < least || *given > most)
    throw Failure(400, "InvalidArgument", name + " is out of range.");
  return *given;
}

ObjectInfo Exchange::receive(const Sink& take) {
  const auto md5 = make_checksum("md5");
  std::map<std::string, std::unique_ptr<Checksum>> checksums;  // By header.
  for (const std::string& name : checksum_names()) {
    const std::string field = std::string(checksum_prefix) + name;
    if (request.headers.contains(field) || lowercase(header("x-amz-trailer")) == field)
      checksums[field] = make_checksum(name);
  }
  // There they are of the whole object.
  if (operation == std::string_view("CompleteMultipartUpload")) checksums.clear();
  const Sink add = [&](std::string_view bytes) {
    md5->add(bytes);
    for (const auto& [field, checksum] : checksums) checksum->add(bytes);
    take(bytes);
  };
  const bool is_chunked = header("x-amz-content-sha256").starts_with("STREAMING-");
  ChunkDecoder chunks(add, request.headers);
  thread_local std::string piece(piece_bytes, '\0');
  while (const size_t count = client.read_body(piece))
    is_chunked ? chunks.add({piece.data(), count}) : add({piece.data(), count});
  if (is_chunked && !chunks.has_ended()) throw Failure(400, "IncompleteBody", "The last chunk is missing.");

  const std::string digest = md5->finish();
  if (request.headers.contains("content-md5") && header("content-md5") != to_base64(digest))
    throw Failure(400, "BadDigest", "The body does not match its Content-MD5.");
  ObjectInfo info{'"' + to_hex(digest) + '"'};
  for (const auto& [field, checksum] : checksums) {
    if ((info.headers[field] = to_base64(checksum->finish())) != header(field))
      throw Failure(400, "BadDigest", "The body does not match its " + field + ".");
  }
  return info;
}

Element Exchange::receive_document() {
  std::string text;
  receive([&](std::string_view bytes) {
    if (text.append(bytes).size() > largest_document)
      throw Failure(400, "MaxMessageLengthExceeded", "The XML is larger than 8 MiB.");
  });
  return parse_document(text);
}

void Exchange::perform(const Intent& intent, const std::function<void(Effect&)>& action) {
  send_frame(supervisor.descriptor(), encode_message(intent));
  const std::optional<Decision> decision = supervisor.next_message<Decision>();
  if (!decision || decision->is_dropped) throw Disconnect();
  if (decision->error == S3Error::stall) {
    std::this_thread::sleep_for(decision->stall);
    throw Disconnect();
  }
  if (decision->error) throw failure_of(*decision->error, intent.request);
  has_short_pages = decision->has_short_pages;
  Effect effect;
  std::exception_ptr failure;
  try {
    action(effect);
    effect.has_succeeded = true;
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  send_frame(supervisor.descriptor(), encode_message(effect));
  if (!supervisor.next() || decision->loses_reply) throw Disconnect();
  if (failure) std::rethrow_exception(failure);
}

void Exchange::report(Intent::Problem problem) {
  Intent noted = intent();
  noted.problem = problem;
  send_frame(supervisor.descriptor(), encode_message(noted));
  supervisor.next();
}

}  // namespace derail::s3
