#include "hub/hub.hpp"

#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <fstream>
#include <random>

#include "common/files.hpp"
#include "common/interrupt.hpp"
#include "common/messages.hpp"
#include "hub/download.hpp"

// The cache is laid out as the hub's Python client has it, in a folder models--OWNER--NAME:
//   refs/main               the commit in use. Every later file comes from it, so that the files fit each other
//   snapshots/COMMIT/FILE   the files
//   .no_exist/COMMIT/FILE   empty marks for files that the model lacks
namespace examples {
namespace hub {
namespace {

namespace fs = std::filesystem;

/// Whether `path` is safe in a URL, and stays inside the folder that it is joined to.
bool is_plain(const std::string& path) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '/';
  };
  const std::string enclosed = "/" + path + "/";
  return std::ranges::all_of(path, allowed) && enclosed.find("//") == std::string::npos &&
         enclosed.find("/.") == std::string::npos;
}

bool is_commit(const std::string& word) {
  return word.size() == 40 && word.find_first_not_of("0123456789abcdef") == std::string::npos;
}

bool is_on(std::initializer_list<const char*> names) {
  const std::string value = variable(names);
  const auto says = [&](const char* word) { return strcasecmp(value.c_str(), word) == 0; };
  return says("1") || says("on") || says("yes") || says("true");
}

bool is_offline() { return is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}); }

std::string endpoint() {
  std::string url = variable({"HF_ENDPOINT"});
  if (url.empty()) return "https://huggingface.co";
  if (!url.starts_with("https://") && !url.starts_with("http://")) {
    fail("HF_ENDPOINT is '", url, "', expected an address that starts with https:// or http://.");
  }
  if (url.ends_with('/')) url.pop_back();
  return url;
}

fs::path expanded(const std::string& path) {
  return path.starts_with("~/") ? variable({"HOME"}) + path.substr(1) : path;
}

/// Empty if no variable says where it is.
fs::path home_folder() {
  if (const auto path = variable({"HF_HOME"}); !path.empty()) return expanded(path);
  if (const auto path = variable({"XDG_CACHE_HOME"}); !path.empty()) return expanded(path) / "huggingface";
  return variable({"HOME"}).empty() ? "" : expanded("~/.cache/huggingface");
}

fs::path cache_folder() {
  if (const auto path = variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}); !path.empty()) return expanded(path);
  if (home_folder().empty()) fail("there is nowhere to keep downloads. Set HF_HOME or HOME.");
  return home_folder() / "hub";
}

/// HF_TOKEN, or else what `hf auth login` has stored.
std::string token() {
  if (is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string word = variable({"HF_TOKEN"});
  fs::path file = expanded(variable({"HF_TOKEN_PATH"}));
  if (file.empty() && !home_folder().empty()) file = home_folder() / "token";
  if (word.empty()) std::ifstream(file) >> word;
  return word;
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("cannot make the cache folder ", folder, ": ", error.message(), ".");
}

/// Where a download grows until it is whole. While it is there, Ctrl-C unwinds the stack, which removes it.
struct PartialFile {
  ~PartialFile() { unlink(path.c_str()); }

  fs::path path;
  StopRequests stop_requests = {};
};

void check_status(const std::string& name, const std::string& url, long status) {
  if (status == 401 || status == 403 || status == 404) {
    fail("'", name, "' is no folder, and ", url, " answered ", status,
         ". Check the name. A private or gated model needs a valid HF_TOKEN.");
  }
  if (status != 200) fail("cannot download ", url, ": the server answered ", status, ".");
}

std::optional<fs::path> from_hub(const std::string& name, const std::string& file, bool required) {
  std::string flat = name;
  if (const auto slash = flat.find('/'); slash != std::string::npos) flat.replace(slash, 1, "--");
  const fs::path cache = cache_folder(), model = cache / ("models--" + flat);
  const auto url_at = [&](const std::string& revision) {
    return text(endpoint(), "/", name, "/resolve/", revision, "/", file);
  };
  const auto check_online = [&] {
    if (!is_offline()) return;
    fail("'", name, "' is no folder, its ", file, " is not in the cache, ", cache, ", and HF_HUB_OFFLINE is set.");
  };

  std::string commit;
  std::ifstream(model / "refs/main") >> commit;
  const bool is_new = !is_commit(commit);
  if (is_new) {
    check_online();
    const Reply reply = inquire(url_at("main"), token());
    commit = reply.commit;
    if (!is_commit(commit)) {
      if (reply.status == 404 && !required) return std::nullopt;
      check_status(name, url_at("main"), reply.status);
      fail(url_at("main"), " answered without a commit, so it is no model hub. Check HF_ENDPOINT.");
    }
  }

  fs::path path = model / "snapshots" / commit / file;
  if (!fs::is_regular_file(path)) {
    const fs::path mark = model / ".no_exist" / commit / file;
    if (!required && fs::exists(mark)) return std::nullopt;
    if (!required && is_offline()) {
      fail("HF_HUB_OFFLINE is set, and the cache cannot tell whether '", name, "' has a ", file,
           ". If its files there are all that it has, give their folder as the model: ", model / "snapshots" / commit);
    }
    check_online();
    make_folder(cache);
    const PartialFile partial{cache / text(".weft-", std::random_device()(), ".incomplete")};
    const long status = download(url_at(commit), token(), partial.path).status;
    if (status == 404 && required)
      fail("the model '", name, "' has no ", file, ": ", url_at(commit), " was not found.");
    if (status == 404) {
      make_folder(mark.parent_path());
      write_file(mark, "");
      return std::nullopt;
    }
    check_status(name, url_at(commit), status);
    make_folder(path.parent_path());
    fs::rename(partial.path, path);
  }
  if (is_new) {
    make_folder(model / "refs");
    write_file(model / "refs/main", commit);
  }
  return path;
}

std::optional<fs::path> find(const std::string& model, const std::string& file, bool required) {
  if (!is_plain(file)) fail("'", file, "' is not the name of a file inside a model.");
  if (fs::is_directory(model)) {
    if (fs::is_regular_file(fs::path(model) / file)) return fs::path(model) / file;
    if (required) fail("the model's folder, ", model, ", has no ", file, ".");
    return std::nullopt;
  }
  if (fs::exists(model)) fail("'", model, "' is a file, expected the folder that holds the model's files.");
  if (!is_plain(model) || std::ranges::count(model, '/') > 1) {
    fail("there is no folder '", model, "', nor is that a model's name on the hub, which looks like OWNER/NAME.");
  }
  return from_hub(model, file, required);
}

}  // namespace
}  // namespace hub

std::filesystem::path model_file(const std::string& folder_or_name, const std::string& file) {
  return hub::find(folder_or_name, file, true).value();
}

std::optional<std::filesystem::path> optional_model_file(const std::string& folder_or_name, const std::string& file) {
  return hub::find(folder_or_name, file, false);
}

}  // namespace examples
