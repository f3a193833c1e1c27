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

// Both follow redirects, and send `token`, if there is one, to the first host alone. They throw if there is no whole
// reply, or once stop_signal is set.

/// Asks for the headers alone.
Reply inquire(const std::string& url, const std::string& token);

/// Writes the body of a successful reply to `path`.
Reply download(const std::string& url, const std::string& token, const std::filesystem::path& path);

}  // namespace examples::hub
