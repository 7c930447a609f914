// Multipart uploads. The journal has one as a file, KEY@upload, that is created, written and renamed to KEY.
#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/hex.hpp>

#include "derail/core/paths.h"
#include "derail/core/text.h"
#include "derail/supervisor/s3/checksums.h"
#include "derail/supervisor/s3/operations.h"

namespace derail::s3 {
namespace {

constexpr int most_parts = 10'000;
constexpr uint64_t smallest_part = 5 << 20;  // But for the last.
constexpr const char* checksum_type = "x-amz-checksum-type";
constexpr const char* checksum_algorithm = "x-amz-checksum-algorithm";

Intent on_the_upload(const Exchange& exchange, FileOp op) {
  Intent intent = exchange.intent(op);
  intent.name += "@upload";
  return intent;
}

Upload upload_of(const Exchange& exchange) {
  std::optional<Upload> upload = exchange.store.find_upload(exchange.parameter("uploadId"));
  if (!upload || upload->bucket != exchange.bucket || upload->key != exchange.key)
    throw Failure(404, "NoSuchUpload", "There is no such upload. It may have been completed or aborted.");
  return std::move(*upload);
}

void add_bytes(const Stored& stored, uint64_t offset, uint64_t size, Checksum& checksum) {
  for (std::string piece; size > 0; offset += piece.size(), size -= piece.size()) {
    piece.resize(std::min<uint64_t>(size, 256 << 10));
    read_at(stored.file.get(), piece, static_cast<off_t>(offset), "an object");
    checksum.add(piece);
  }
}

std::string digest_of(const std::string& algorithm, const Stored& stored, uint64_t offset, uint64_t size) {
  const auto checksum = make_checksum(algorithm);
  add_bytes(stored, offset, size, *checksum);
  return checksum->finish();
}

std::string unquoted(std::string etag) {
  std::erase(etag, '"');
  return etag;
}

// Of the client's list, which has to be in order.
std::vector<int> numbers_of_parts(const Exchange& exchange, const Upload& upload, const Element& list) {
  std::vector<int> numbers;
  for (const Element& part : list.children) {
    const int64_t number =
        std::clamp<int64_t>(parse_integer(part.text_of("PartNumber")).value_or(0), 0, most_parts + 1);
    if (!numbers.empty() && number <= numbers.back())
      throw Failure(400, "InvalidPartOrder", "The parts are not in ascending order.");
    numbers.push_back(static_cast<int>(number));
  }
  if (numbers.empty()) throw Failure(400, "InvalidRequest", "An upload needs at least one part.");
  for (size_t index = 0; index < numbers.size(); ++index) {
    const std::optional<Stored> part = exchange.store.find_part(upload.id, numbers[index]);
    if (!part || unquoted(part->info.etag) != unquoted(list.children[index].text_of("ETag")))
      throw Failure(400, "InvalidPart", "A part is missing, or has another ETag.");
    if (part->size < smallest_part && index + 1 < numbers.size())
      throw Failure(400, "EntityTooSmall", "Only the last part may be smaller than 5 MiB.");
  }
  return numbers;
}

// The ETag is a digest of the parts' digests. So is the checksum, unless the upload asks for the whole
// object's.
ObjectInfo info_of_whole(const Exchange& exchange, const Upload& upload, const std::vector<int>& numbers) {
  ObjectInfo info{"", upload.headers};
  const std::string algorithm = value_of(info.headers, checksum_algorithm);
  const std::string field = "x-amz-checksum-" + algorithm;
  const bool is_composite = value_of(info.headers, checksum_type) == "COMPOSITE";
  info.headers.erase(checksum_algorithm);
  const auto md5 = make_checksum("md5");
  const auto checksum = algorithm.empty() ? nullptr : make_checksum(algorithm);
  for (const int number : numbers) {
    const std::optional<Stored> part = exchange.store.find_part(upload.id, number);
    if (!part) throw Failure(400, "InvalidPart", "A part has gone.");
    md5->add(boost::algorithm::unhex(unquoted(part->info.etag)));
    if (!checksum) continue;
    if (const std::string& known = value_of(part->info.headers, field); is_composite) {
      checksum->add(known.empty() ? digest_of(algorithm, *part, 0, part->size) : from_base64(known));
    } else {
      add_bytes(*part, 0, part->size, *checksum);
    }
  }
  info.etag = fmt::format("\"{}-{}\"", to_hex(md5->finish()), numbers.size());
  if (!checksum) return info;
  const std::string value = to_base64(checksum->finish());
  if (const std::string& claimed = exchange.header(field); !claimed.empty() && !claimed.starts_with(value))
    throw Failure(400, "BadDigest", "The object does not match its " + field + ".");
  info.headers[field] = is_composite ? fmt::format("{}-{}", value, numbers.size()) : value;
  return info;
}

ObjectInfo copy_part(Exchange& exchange, const Upload& upload, StagedFile& bytes) {
  const Stored source = copy_source(exchange);
  const auto [offset, size] =
      range_in(exchange.header("x-amz-copy-source-range"), source.size).value_or(std::pair(0, source.size));
  bytes.append(source, offset, size);
  ObjectInfo info{'"' + to_hex(digest_of("md5", source, offset, size)) + '"'};
  if (const std::string& algorithm = value_of(upload.headers, checksum_algorithm); !algorithm.empty())
    info.headers["x-amz-checksum-" + algorithm] = to_base64(digest_of(algorithm, source, offset, size));
  return info;
}

}  // namespace

Response create_multipart_upload(Exchange& exchange) {
  Upload upload{exchange.bucket, exchange.key, object_headers(exchange)};
  if (const std::string algorithm = lowercase(exchange.header(checksum_algorithm)); !algorithm.empty()) {
    if (std::ranges::count(checksum_names(), algorithm) == 0)
      throw Failure(400, "InvalidRequest", "There is no such checksum.");
    upload.headers[checksum_algorithm] = algorithm;
    upload.headers[checksum_type] =
        algorithm == "crc64nvme" || exchange.header(checksum_type) == "FULL_OBJECT" ? "FULL_OBJECT"
                                                                                    : "COMPOSITE";
  }
  exchange.perform(on_the_upload(exchange, FileOp::create), [&](Effect& effect) {
    upload.began = wall_time();
    upload.id = fmt::format("{:016x}", upload.began);
    exchange.store.begin_upload(upload, effect.changed);
  });
  return document_response({"InitiateMultipartUploadResult",
                            "",
                            {{"Bucket", upload.bucket}, {"Key", upload.key}, {"UploadId", upload.id}}});
}

Response upload_part(Exchange& exchange) {
  const auto number = static_cast<int>(exchange.number("partNumber", 0, 1, most_parts));
  const bool copies = exchange.request.headers.contains("x-amz-copy-source");
  StagedFile bytes = exchange.store.stage();
  const ObjectInfo info = copies ? copy_part(exchange, upload_of(exchange), bytes)
                                 : exchange.receive([&](std::string_view piece) { bytes.append(piece); });
  exchange.perform(on_the_upload(exchange, FileOp::write), [&](Effect& effect) {
    effect.file = exchange.store.put_part(upload_of(exchange).id, number, bytes, info, effect.changed);
  });
  Element result{"CopyPartResult", "", {{"LastModified", iso_date(wall_time())}, {"ETag", info.etag}}};
  add_checksums(info.headers, result);
  if (copies) return document_response(result);
  Response response{.headers = info.headers};
  response.headers["ETag"] = info.etag;
  return response;
}

Response complete_multipart_upload(Exchange& exchange) {
  const Element list = exchange.receive_document();
  Element result{"CompleteMultipartUploadResult",
                 "",
                 {{"Location", exchange.request.path}, {"Bucket", exchange.bucket}, {"Key", exchange.key}}};
  // A client whose reply was lost asks again, and S3 then repeats its answer.
  const std::string& id = exchange.parameter("uploadId");
  const std::optional<Stored> done = exchange.store.find(exchange.bucket, exchange.key);
  ObjectInfo info = done ? done->info : ObjectInfo();
  if (id.empty() || info.upload != id) {
    numbers_of_parts(exchange, upload_of(exchange), list);
    Intent intent = on_the_upload(exchange, FileOp::rename);
    intent.destination = exchange.intent().name;
    exchange.perform(intent, [&](Effect& effect) {
      const Upload upload = upload_of(exchange);
      const std::vector<int> numbers = numbers_of_parts(exchange, upload, list);
      info = info_of_whole(exchange, upload, numbers);
      info.upload = id;
      check_write_conditions(exchange);
      StagedFile bytes = exchange.store.stage();
      exchange.store.move_parts(id, numbers, bytes, effect.changed);
      effect.file = exchange.store.put(exchange.bucket, exchange.key, bytes, info, effect.changed);
      exchange.store.remove_upload(id, effect.changed);
    });
  }
  result.add("ETag", info.etag);
  add_checksums(info.headers, result);
  return document_response(result);
}

Response abort_multipart_upload(Exchange& exchange) {
  exchange.perform(on_the_upload(exchange, FileOp::remove), [&](Effect& effect) {
    exchange.store.remove_upload(upload_of(exchange).id, effect.changed);
  });
  return {204};
}

Response list_parts(Exchange& exchange) {
  Element result{
      "ListPartsResult",
      "",
      {{"Bucket", exchange.bucket}, {"Key", exchange.key}, {"UploadId", exchange.parameter("uploadId")}}};
  exchange.perform(exchange.intent(), [&](Effect&) {
    const std::string id = upload_of(exchange).id;
    std::vector<int> numbers = exchange.store.part_numbers(id);
    std::erase_if(numbers, [marker = exchange.number("part-number-marker", 0)](int number) {
      return number <= marker;
    });
    const size_t count = std::min(numbers.size(), page_size(exchange, "max-parts"));
    result.add("IsTruncated", count < numbers.size() ? "true" : "false");
    if (count > 0) result.add("NextPartNumberMarker", std::to_string(numbers[count - 1]));
    for (const int number : std::span(numbers).first(count)) {
      const Stored part = exchange.store.find_part(id, number).value();
      Element& entry = result.add("Part");
      entry.children = {{"PartNumber", std::to_string(number)},
                        {"LastModified", iso_date(part.modified)},
                        {"ETag", part.info.etag},
                        {"Size", std::to_string(part.size)}};
      add_checksums(part.info.headers, entry);
    }
  });
  return document_response(result);
}

}  // namespace derail::s3
