#include "hub/hub.hpp"

#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "common/files.hpp"
#include "examples/mock_server.hpp"
#include "examples/program.hpp"
#include "support/catch.hpp"

namespace examples::hub_test {

namespace fs = std::filesystem;

constexpr const char* commit = "0123456789abcdef0123456789abcdef01234567";

std::string reply(int status, const std::string& headers, const std::string& body = "") {
  return text("HTTP/1.1 ", status, " \r\nConnection: close\r\n", headers, "Content-Length: ", body.size(), "\r\n\r\n",
              body);
}

/// A hub with the model owner/model, and an environment that leads to it and to an empty cache.
struct MockHub {
  MockHub() {
    for (const char* name :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_TOKEN",
          "HF_TOKEN_PATH", "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"}) {
      set(name, "");
    }
    set("no_proxy", "*");
    set("HF_HOME", home / "");
    set("HF_ENDPOINT", hub.url() + "/");
  }
  ~MockHub() {
    for (const auto& [name, value] : before) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  void set(const char* name, const std::string& value) {
    const char* const old = std::getenv(name);
    before.emplace(name, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
    setenv(name, value.c_str(), 1);
  }

  std::string answer(const std::string& request) const {
    const auto asks = [&](const char* part) { return request.find(part) != std::string::npos; };
    const std::string revision = text("X-Repo-Commit: ", commit, "\r\n");
    if (asks(" /owner/portal/")) return reply(200, "");
    if (!asks(" /owner/model/resolve/")) return reply(401, "");
    if (asks("/config.json ")) return reply(200, revision, "{}");
    if (asks("/large ")) return reply(302, text(revision, "Location: ", store.url(), "/blob\r\n"));
    if (asks("/short ")) return reply(200, revision, std::string(1000, 'x')).substr(0, 500);
    if (asks("/broken ")) return reply(503, "");
    if (asks("/silent ")) return "";
    return reply(404, revision, "not found");
  }

  std::ptrdiff_t files_kept() const {
    return std::ranges::count_if(fs::recursive_directory_iterator(home / ""),
                                 [](const auto& entry) { return entry.is_regular_file(); });
  }

  std::map<std::string, std::optional<std::string>> before;
  test::Scratch home;
  test::MockServer store{[](const std::string& /*request*/) { return reply(200, "", "weights"); }};
  test::MockServer hub{[this](const std::string& request) { return answer(request); }};
};

void check_refused(const std::string& model, const std::string& file, const std::string& words) {
  std::string message = "no error";
  try {
    model_file(model, file);
  } catch (const std::exception& error) {
    message = error.what();
  }
  CAPTURE(message, words);
  CHECK(message.find(words) != std::string::npos);
}

TEST_CASE_METHOD(MockHub, "a model's files are downloaded once, from one commit, into the usual cache", "[hub]") {
  const std::string model = home / "hub/models--owner--model";
  CHECK(model_file("owner/model", "config.json") == text(model, "/snapshots/", commit, "/config.json"));
  CHECK(test::contents(model + "/refs/main") == commit);
  hub.take_requests();
  CHECK(test::contents(model_file("owner/model", "sub/large")) == "weights");
  CHECK(hub.take_requests().at(0).starts_with(text("GET /owner/model/resolve/", commit, "/sub/large ")));
  CHECK(!optional_model_file("owner/model", "absent"));
  hub.take_requests();

  CHECK(test::contents(model_file("owner/model", "config.json")) == "{}");
  CHECK(!optional_model_file("owner/model", "absent"));
  set("HF_HUB_OFFLINE", "True");
  CHECK(test::contents(model_file("owner/model", "sub/large")) == "weights");
  CHECK_THROWS_WITH(
      optional_model_file("owner/model", "never-asked-for.json"),
      "HF_HUB_OFFLINE is set, and the cache cannot tell whether 'owner/model' has a never-asked-for.json. "
      "If its files there are all that it has, give their folder as the model: " +
          model_file("owner/model", "sub/large").parent_path().parent_path().string());
  set("HF_HUB_CACHE", home / "elsewhere");
  check_refused("owner/model", "config.json", "HF_HUB_OFFLINE is set");
  CHECK(hub.take_requests().empty());
}

TEST_CASE_METHOD(MockHub, "a token goes to the hub, and not to where that redirects", "[hub]") {
  const auto header_for = [&](const std::string& file) {
    model_file("owner/model", file + "/large");
    for (const std::string& request : store.take_requests()) CHECK(request.find("Bearer") == std::string::npos);
    const std::string request = hub.take_requests().at(0);
    const std::size_t at = request.find("Bearer ");
    return at == std::string::npos ? "" : request.substr(at, request.find('\r', at) - at);
  };
  CHECK(header_for("a").empty());
  write_file(home / "token", "stored\n");
  CHECK(header_for("b") == "Bearer stored");
  set("HF_TOKEN", "given");
  CHECK(header_for("c") == "Bearer given");
  set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
  CHECK(header_for("d").empty());
}

TEST_CASE_METHOD(MockHub, "a download that fails says why, and leaves no file behind", "[hub]") {
  check_refused("owner/other", "config.json", "answered 401. Check the name");
  check_refused("owner/portal", "config.json", "it is no model hub");
  check_refused("owner/model", "absent", "the model 'owner/model' has no absent");
  check_refused("owner/model", "short", "cannot download");
  check_refused("owner/model", "broken", "the server answered 503");
  check_refused("owner/model", "silent", "cannot download");
  CHECK_THROWS(optional_model_file("owner/model", "short"));
  set("HF_HUB_ETAG_TIMEOUT", "soon");
  check_refused("owner/model", "config.json", "HF_HUB_ETAG_TIMEOUT is 'soon'");
  CHECK(files_kept() == 0);
}

TEST_CASE_METHOD(MockHub, "a folder, or what cannot be a model's name, is never asked of the hub", "[hub]") {
  write_file(home / "config.json", "{}");
  CHECK(model_file(home / "", "config.json") == home / "config.json");
  CHECK(!optional_model_file(home / "", "vocab.txt"));
  check_refused(home / "", "vocab.txt", "has no vocab.txt");
  check_refused(home / "config.json", "config.json", "is a file, expected the folder");
  check_refused(home / "missing", "config.json", "there is no folder");
  check_refused("owner/a model", "config.json", "there is no folder");
  check_refused("owner/model", "../config.json", "is not the name of a file inside a model");
  CHECK(hub.take_requests().empty());
}

}  // namespace examples::hub_test
