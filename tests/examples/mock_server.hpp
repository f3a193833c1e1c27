#pragma once

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "common/messages.hpp"

namespace examples::test {

/// An HTTP server on a free port of the loopback address. It sends what `answer` makes of each request, and hangs up.
class MockServer {
 public:
  explicit MockServer(std::function<std::string(const std::string&)> answer) : answer_(std::move(answer)) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (bind(socket_, generic, size) != 0 || listen(socket_, 8) != 0 || getsockname(socket_, generic, &size) != 0) {
      fail("cannot start a mock server");
    }
    url_ = text("http://127.0.0.1:", ntohs(address.sin_port));
    thread_ = std::jthread([this](const std::stop_token& stop) {
      for (pollfd waiting{socket_, POLLIN, 0}; !stop.stop_requested();) {
        if (poll(&waiting, 1, 10) > 0) serve(accept(socket_, nullptr, nullptr));
      }
    });
  }
  MockServer(const MockServer&) = delete;
  MockServer& operator=(const MockServer&) = delete;
  ~MockServer() {
    thread_ = {};
    close(socket_);
  }

  const std::string& url() const { return url_; }

  /// Those since the last call.
  std::vector<std::string> take_requests() {
    const std::lock_guard lock(mutex_);
    return std::exchange(requests_, {});
  }

 private:
  void serve(int client) {
    std::string request;
    for (char c = 0; !request.ends_with("\r\n\r\n") && read(client, &c, 1) == 1;) request += c;
    {
      const std::lock_guard lock(mutex_);
      requests_.push_back(request);
    }
    const std::string reply = answer_(request);
    send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
    close(client);
  }

  std::function<std::string(const std::string&)> answer_;
  int socket_ = socket(AF_INET, SOCK_STREAM, 0);
  std::string url_;
  std::mutex mutex_;
  std::vector<std::string> requests_;
  std::jthread thread_;
};

}  // namespace examples::test
