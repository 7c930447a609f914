// gzip, and the bare zlib stream that joblib writes. The name and the time in gzip's header are left out.
#define ZLIB_CONST
#include <zlib.h>

#include "derail/checkpoint/formats/formats.h"

namespace derail::formats {
namespace {

class Inflater {
 public:
  Inflater() {
    constexpr int either_header = MAX_WBITS + 32;
    if (inflateInit2(&stream_, either_header) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  // Takes one stream from the front of `rest`. False if it is damaged.
  bool take(Bytes& rest, int out, ReadContext& context) {
    inflateReset(&stream_);
    std::string input;
    std::string output(Bytes::piece_size, '\0');
    stream_.avail_in = 0;
    for (int status = Z_OK; status != Z_STREAM_END;) {
      if (stream_.avail_in == 0) {
        input = rest.from(stream_.total_in).head(Bytes::piece_size);
        stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
        stream_.avail_in = input.size();
      }
      stream_.next_out = reinterpret_cast<Bytef*>(output.data());
      stream_.avail_out = output.size();
      status = inflate(&stream_, Z_NO_FLUSH);
      if (status != Z_OK && status != Z_STREAM_END) return false;
      const std::string_view made(output.data(), output.size() - stream_.avail_out);
      context.spend_unpacked(made.size());
      write_all(out, made, "a temporary file");
    }
    rest = rest.from(stream_.total_in);
    return true;
  }

 private:
  z_stream stream_{};
};

}  // namespace

Value read_deflated(const File& file, ReadContext& context) {
  constexpr std::string_view gzip_signature = "\x1f\x8b";
  const bool is_gzip = file.bytes.head(2) == gzip_signature;
  ScopedFd plain = temporary_file();
  Inflater inflater;
  Bytes rest = file.bytes;
  do {
    if (inflater.take(rest, plain.get(), context)) continue;
    if (is_gzip) throw Damaged("it is not a whole gzip file");
    throw ForeignFormat("it is no zlib stream");
  } while (is_gzip && rest.head(2) == gzip_signature);
  context.leave_unexplained("bytes after its compressed data", rest);
  return read_nested({Path(file.name).stem(), Bytes::of_file(std::move(plain))}, context);
}

}  // namespace derail::formats
