#include "hub/download.hpp"

#include <curl/curl.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <sstream>

#include "common/interrupt.hpp"
#include "common/messages.hpp"

namespace examples::hub {
namespace {

struct Transfer {
  std::FILE* file = nullptr;
  Reply reply;
  int write_error = 0;
  curl_off_t percent_shown = -1;
};

std::string first_word(const std::string& line) {
  std::string word;
  std::istringstream(line) >> word;
  return word;
}

std::size_t on_header(char* data, std::size_t /*one*/, std::size_t size, Transfer* transfer) {
  constexpr std::string_view name = "x-repo-commit:";
  // The hub names the commit as it redirects. The host that it redirects to has no say.
  if (transfer->reply.commit.empty() && size > name.size() && strncasecmp(data, name.data(), name.size()) == 0) {
    transfer->reply.commit = first_word({data + name.size(), data + size});
  }
  return size;
}

std::size_t on_body(char* data, std::size_t /*one*/, std::size_t size, Transfer* transfer) {
  const std::size_t written = std::fwrite(data, 1, size, transfer->file);
  if (written != size) transfer->write_error = errno;
  return written;
}

int on_progress(Transfer* transfer, curl_off_t total, curl_off_t done, curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  constexpr curl_off_t megabyte = 1'000'000;
  if (transfer->file != nullptr && total > megabyte && done / (total / 100) != transfer->percent_shown &&
      isatty(STDERR_FILENO) != 0) {
    transfer->percent_shown = done / (total / 100);
    std::fputs(text("\rDownloading: ", done / megabyte, " of ", total / megabyte, " MB").c_str(), stderr);
  }
  return stop_signal;
}

/// How long the server may stay silent.
long timeout_seconds(const char* name) {
  const std::string given = variable({name});
  if (given.empty()) return 10;
  char* end = nullptr;
  const long seconds = std::strtol(given.c_str(), &end, 10);
  if (*end != '\0' || seconds < 1) fail(name, " is '", given, "', expected a whole number of seconds.");
  return std::min(seconds, 30'000L);  // libcurl takes little more
}

void set_if_given(CURL* curl, CURLoption option, const std::string& value) {
  if (!value.empty()) curl_easy_setopt(curl, option, value.c_str());
}

/// With no `file`, a HEAD request.
Reply request(const std::string& url, const std::string& token, std::FILE* file, long timeout) {
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* const curl = handle.get();
  if (curl == nullptr) fail("cannot start libcurl.");
  Transfer transfer{file, {}};
  char reason[CURL_ERROR_SIZE] = {};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_NOBODY, file == nullptr ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "weft");
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, timeout);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, timeout);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  set_if_given(curl, CURLOPT_CAINFO, variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}));
  set_if_given(curl, CURLOPT_CAPATH, variable({"SSL_CERT_DIR"}));
  // libcurl keeps this from any other host, port or scheme that it is redirected to.
  curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
  set_if_given(curl, CURLOPT_XOAUTH2_BEARER, first_word(token));

  const CURLcode code = curl_easy_perform(curl);
  if (file != nullptr && std::fflush(file) != 0) transfer.write_error = errno;
  if (transfer.percent_shown >= 0) std::fputc('\n', stderr);

  if (stop_signal != 0) fail("the download of ", url, " was interrupted.");
  if (transfer.write_error != 0) fail("cannot store ", url, ": ", std::strerror(transfer.write_error), ".");
  if (code != CURLE_OK && code != CURLE_HTTP_RETURNED_ERROR) {
    fail("cannot download ", url, ": ", reason[0] != '\0' ? reason : curl_easy_strerror(code), ".");
  }
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &transfer.reply.status);
  return transfer.reply;
}

}  // namespace

std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

Reply inquire(const std::string& url, const std::string& token) {
  return request(url, token, nullptr, timeout_seconds("HF_HUB_ETAG_TIMEOUT"));
}

Reply download(const std::string& url, const std::string& token, const std::filesystem::path& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "wb"));
  if (!file) fail("cannot write ", path, ": ", std::strerror(errno), ".");
  return request(url, token, file.get(), timeout_seconds("HF_HUB_DOWNLOAD_TIMEOUT"));
}

}  // namespace examples::hub
