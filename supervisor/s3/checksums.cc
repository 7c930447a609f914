#include "derail/supervisor/s3/checksums.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <zlib.h>

#include <boost/crc.hpp>

#include "derail/core/error.h"

namespace derail::s3 {
namespace {

const unsigned char* unsigned_bytes(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

std::string big_endian(uint64_t value, int bits) {
  std::string bytes;
  while ((bits -= 8) >= 0) bytes += static_cast<char>(value >> bits);
  return bytes;
}

class Digest : public Checksum {
 public:
  explicit Digest(const EVP_MD* kind) {
    if (EVP_DigestInit_ex(context_.get(), kind, nullptr) == 0)
      throw Error("OpenSSL does not offer that digest");
  }
  void add(std::string_view bytes) override { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }
  std::string finish() override {
    std::string digest(EVP_MD_CTX_get_size(context_.get()), '\0');
    EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
    return digest;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

// The clients' default, for which zlib is several times as fast as Boost.
class Crc32 : public Checksum {
 public:
  void add(std::string_view bytes) override { value_ = crc32_z(value_, unsigned_bytes(bytes), bytes.size()); }
  std::string finish() override { return big_endian(value_, 32); }

 private:
  uLong value_ = 0;
};

template <int Bits, uint64_t Polynomial>
class Crc : public Checksum {
 public:
  void add(std::string_view bytes) override { crc_.process_bytes(bytes.data(), bytes.size()); }
  std::string finish() override { return big_endian(crc_.checksum(), Bits); }

 private:
  static constexpr uint64_t ones = UINT64_MAX >> (64 - Bits);
  boost::crc_optimal<Bits, Polynomial, ones, ones, true, true> crc_;
};

}  // namespace

const std::vector<std::string>& checksum_names() {
  static const std::vector<std::string> names = {"crc32", "crc32c", "crc64nvme", "sha1", "sha256"};
  return names;
}

std::unique_ptr<Checksum> make_checksum(const std::string& name) {
  if (name == "crc32") return std::make_unique<Crc32>();
  if (name == "crc32c") return std::make_unique<Crc<32, 0x1EDC6F41>>();
  if (name == "crc64nvme") return std::make_unique<Crc<64, 0xAD93D23594C93659>>();
  return std::make_unique<Digest>(EVP_get_digestbyname(name.c_str()));
}

std::string to_hex(std::string_view bytes) {
  return fmt::format("{:02x}", fmt::join(unsigned_bytes(bytes), unsigned_bytes(bytes) + bytes.size(), ""));
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), unsigned_bytes(bytes),
                              static_cast<int>(bytes.size())));
  return text;
}

std::string from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()), unsigned_bytes(text),
                                   static_cast<int>(text.size()));
  const int padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  bytes.resize(std::max(size - padding, 0));
  return bytes;
}

}  // namespace derail::s3
