#include "derail/supervisor/rpc/agent_credentials.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <openssl/pem.h>
#include <sys/stat.h>

#include <array>
#include <memory>

#include "derail/core/descriptor.h"
#include "derail/core/error.h"
#include "derail/core/text.h"

namespace derail::rpc {
namespace {

constexpr long day = 24L * 3600;  // Each way, for clocks that differ. It is checked only as an agent joins.

void require(bool holds) {
  if (!holds) throw Error("OpenSSL cannot make a certificate");
}

std::string pem_of(const std::function<int(BIO*)>& write) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> memory(BIO_new(BIO_s_mem()), BIO_free);
  require(memory && write(memory.get()) == 1);
  std::string text(BIO_ctrl_pending(memory.get()), '\0');
  BIO_read(memory.get(), text.data(), static_cast<int>(text.size()));
  return text;
}

std::vector<std::string> own_addresses() {
  if (const char* chosen = std::getenv("DERAIL_COORDINATOR_ADDRESS")) return {chosen};
  ifaddrs* all = nullptr;
  checked(getifaddrs(&all), "list the network interfaces");
  std::vector<std::string> addresses;
  for (const ifaddrs* one = all; one != nullptr; one = one->ifa_next) {
    const auto* address = reinterpret_cast<const sockaddr_in*>(one->ifa_addr);
    if (address == nullptr || address->sin_family != AF_INET ||
        (one->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) != IFF_RUNNING)
      continue;
    std::array<char, INET_ADDRSTRLEN> text{};
    addresses.emplace_back(inet_ntop(AF_INET, &address->sin_addr, text.data(), text.size()));
  }
  freeifaddrs(all);
  addresses.emplace_back("127.0.0.1");
  return addresses;
}

}  // namespace

AgentCredentials make_credentials() {
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const std::unique_ptr<X509, decltype(&X509_free)> owned(X509_new(), X509_free);
  X509* certificate = owned.get();
  require(key && owned);
  X509_NAME* name = X509_get_subject_name(certificate);
  const auto* text = reinterpret_cast<const unsigned char*>(AgentCredentials::certified_name);
  require(X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, text, -1, -1, 0) == 1 &&
          X509_set_issuer_name(certificate, name) == 1 &&
          ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) == 1 &&
          X509_gmtime_adj(X509_getm_notBefore(certificate), -day) != nullptr &&
          X509_gmtime_adj(X509_getm_notAfter(certificate), day) != nullptr &&
          X509_set_pubkey(certificate, key.get()) == 1 &&
          X509_sign(certificate, key.get(), EVP_sha256()) > 0);
  return {pem_of([&](BIO* out) { return PEM_write_bio_X509(out, certificate); }), pem_of([&](BIO* out) {
            return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          }),
          own_addresses()};
}

void write_credentials(const AgentCredentials& credentials, const Path& folder) {
  remove_tree(folder);
  checked(mkdir(folder.c_str(), 0700), "make the folder", folder.native());
  const auto write = [&](const char* name, const std::string& text) {
    write_all(open_file(folder / name, O_WRONLY | O_CREAT | O_EXCL, 0600).get(), text, name);
  };
  write("certificate.pem", credentials.certificate);
  write("key.pem", credentials.key);
  write("hosts", join(credentials.hosts, "\n"));
  write("port", std::to_string(credentials.port));
}

AgentCredentials read_credentials(const Path& folder) {
  const std::string hosts = read_file(folder / "hosts");
  const std::vector<std::string_view> lines = split(hosts, '\n');
  return {read_file(folder / "certificate.pem"),
          read_file(folder / "key.pem"),
          {lines.begin(), lines.end()},
          static_cast<int>(parse_integer(read_file(folder / "port")).value_or(0))};
}

}  // namespace derail::rpc
