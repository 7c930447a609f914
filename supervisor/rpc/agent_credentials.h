// What an agent needs to join a run: a key that was made for that run alone, and where the hub listens.
//
// Hub and agents show each other the same certificate, and accept no other. It lies in a folder that only the
// user can enter, so that a command line holds no more than that folder's name.
#pragma once

#include "derail/core/files.h"

namespace derail::rpc {

struct AgentCredentials {
  static constexpr const char* certified_name = "derail";

  std::string certificate;  // As PEM.
  std::string key;
  std::vector<std::string> hosts;  // The likeliest first.
  int port = 0;
};

// All but the port. $DERAIL_COORDINATOR_ADDRESS, if it is set, is the only host.
AgentCredentials make_credentials();

void write_credentials(const AgentCredentials& credentials, const Path& folder);
AgentCredentials read_credentials(const Path& folder);

}  // namespace derail::rpc
