#pragma once

#include <filesystem>
#include <initializer_list>
#include <string>

namespace examples::hub {

/// The first of these environment variables that is set and not empty, or else "".
std::string variable(std::initializer_list<const char*> names);

struct Reply {
  long status = 0;
  /// The revision of the model that the server answered from, if it said.
  std::string commit;
};

/// Follows redirects, and writes the body of a successful reply to `path`. Throws if there is no whole reply, or once
/// stop_signal is set.
Reply download(const std::string& url, const std::filesystem::path& path);

}  // namespace examples::hub
