#include "serve/http.h"

#include <fmt/core.h>
#include <httplib.h>

#include "base/parse_number.h"
#include "serve/wording.h"

namespace ferrule::serve {
namespace {

constexpr const char* kJsonBytesHeader = "Inference-Header-Content-Length";
/// What may come between two pieces of a body: a chunk's size, or a compressed block's tables.
constexpr size_t kMostFramingBytes = 64'000;
/// Bodies up to this size are taken even when large ones have used up the memory for all.
constexpr size_t kSmallBodyBytes = 64'000;

class ConnectionStream final : public httplib::Stream {
 public:
  explicit ConnectionStream(Connection& connection) : connection_(connection) {}

  bool is_readable() const override { return true; }
  bool is_writable() const override { return true; }
  ssize_t read(char* data, size_t size) override {
    const ssize_t got = connection_.read(data, size);
    for (ssize_t i = 0; is_in_head && i < got; ++i) hide_range_header(data[i]);
    return got;
  }
  ssize_t write(const char* data, size_t size) override {
    return connection_.write({data, size}) ? static_cast<ssize_t>(size) : -1;
  }
  void get_remote_ip_and_port(std::string&, int&) const override {}
  void get_local_ip_and_port(std::string&, int&) const override {}
  /// The library only checks that select() could take it, which rules out all but the first 1024.
  socket_t socket() const override { return 0; }

  bool is_in_head = true;

 private:
  /// Renames it. The library would match its value with a recursive std::regex, which can overflow the stack.
  void hide_range_header(char& next) {
    constexpr std::string_view kStart = "\nrange";
    const bool goes_on = std::tolower(static_cast<unsigned char>(next)) == kStart[matched_];
    matched_ = goes_on ? matched_ + 1 : next == '\n' ? 1 : 0;
    if (matched_ < kStart.size()) return;
    next = '_';
    matched_ = 0;
  }

  Connection& connection_;
  size_t matched_ = 0;
};

/// A request's body, which counts towards the limit on all of them for as long as it lives.
class Body {
 public:
  explicit Body(Service& service) : limits_(service.limits()), all_bytes_(service.traffic().body_bytes) {}
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;
  ~Body() { all_bytes_ -= counted_; }

  static void check_size(uint64_t bytes, const Limits& limits) {
    if (bytes > limits.body_bytes)
      throw Refusal(413, fmt::format("the body is too large: --max-body is {} bytes", limits.body_bytes));
  }

  void append(std::string_view piece) {
    check_size(bytes_.size() + piece.size(), limits_);
    counted_ += piece.size();
    const uint64_t all = all_bytes_ += piece.size();
    if (all > std::max(limits_.all_body_bytes, limits_.body_bytes) && counted_ > kSmallBodyBytes)
      throw Refusal(503, "too many large requests are in hand: see --max-bodies");
    bytes_ += piece;
  }

  std::string_view bytes() const { return bytes_; }

 private:
  const Limits& limits_;
  std::atomic<uint64_t>& all_bytes_;
  size_t counted_ = 0;
  std::string bytes_;
};

/// What the library's handlers need to know of the request that their thread is reading.
struct Exchange {
  Connection& connection;
  std::string path = {};
  bool has_unread_body = false;
  bool is_answered = false;
  bool is_written = false;
  bool is_last = false;
};

thread_local Exchange* current_exchange = nullptr;

std::string lower_case_header(const httplib::Request& request, const char* name) {
  std::string value = request.get_header_value(name);
  for (char& c : value) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return value;
}

std::optional<size_t> length_header(const httplib::Request& request, const char* name) {
  if (!request.has_header(name)) return std::nullopt;
  const std::string text = request.get_header_value(name);
  const std::optional<size_t> length = parse_number<size_t>(text);
  if (length && request.get_header_value_count(name) == 1) return length;
  throw Refusal(400, fmt::format("{} must be one whole number, not {}", name, cited(text)));
}

/// Its time depends on the length of `given` alone.
bool matches_secret(std::string_view given, std::string_view secret) {
  volatile size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i)
    difference = difference | static_cast<unsigned char>(given[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

}  // namespace

class Http::Library final : public httplib::Server {
 public:
  // The library undoes %XX in the values of headers, so the token is compared in that form.
  Library(Service& service, const std::string& token)
      : service_(service), token_(httplib::detail::decode_url(token, false)) {
    set_expect_100_continue_handler([this](const httplib::Request& request, httplib::Response& response) {
      return attempt(response, [&] { admit(request); }) ? 100 : response.status;
    });
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (!attempt(response, [&] { admit(request); })) return HandlerResponse::Handled;
      if (request.method == "POST" && current_exchange->has_unread_body) return HandlerResponse::Unhandled;
      attempt(response, [&] { answer(request, {}, response); });
      return HandlerResponse::Handled;
    });
    Post("", [this](const httplib::Request& request, httplib::Response& response,
                    const httplib::ContentReader& reader) {
      attempt(response, [&] {
        Body body(service_);
        read_body(reader, body);
        answer(request, body.bytes(), response);
      });
    });
    set_post_routing_handler(
        [this](const httplib::Request&, httplib::Response& response) { finish(response); });
  }

  void converse(Connection& connection) {
    while (connection.await_request()) {
      ConnectionStream stream(connection);
      Exchange exchange{connection};
      current_exchange = &exchange;
      connection.allow(service_.limits().header_bytes);
      bool ignored = false;
      process_request(stream, false, ignored, [&stream](httplib::Request& request) {
        stream.is_in_head = false;
        set_up(request);
      });
      current_exchange = nullptr;
      if (!exchange.is_written) {
        ++service_.traffic().refused_requests;
        connection.write(parting_message(unreadable_head(connection)));
      }
      if (!connection.flush()) return;
      if (!exchange.is_written || exchange.is_last) return connection.linger();
    }
  }

  std::atomic<bool> keeps_alive = true;

 private:
  /// Leaves the library nothing to route by, and no reason to compress or take apart a body.
  static void set_up(httplib::Request& request) {
    Exchange& exchange = *current_exchange;
    exchange.path = std::exchange(request.path, {});
    request.headers.erase("Accept-Encoding");
    request.headers.erase("Content-Type");
    exchange.has_unread_body =
        request.has_header("Transfer-Encoding") ||
        (request.has_header("Content-Length") && request.get_header_value("Content-Length") != "0");
    const std::string wish = lower_case_header(request, "Connection");
    exchange.is_last = request.version == "HTTP/1.0" ? wish != "keep-alive" : wish == "close";
  }

  static void send(Reply reply, httplib::Response& response) {
    current_exchange->is_answered = true;
    response.status = reply.status;
    response.body = std::move(reply.body);
    response.headers.erase("Content-Type");
    response.set_header("Content-Type", reply.content_type);
    if (reply.json_bytes) response.set_header(kJsonBytesHeader, std::to_string(*reply.json_bytes));
    if (reply.allowed_method != nullptr) response.set_header("Allow", reply.allowed_method);
    if (reply.status == 401) response.set_header("WWW-Authenticate", "Bearer");
  }

  template <class Step>
  bool attempt(httplib::Response& response, const Step& step) {
    try {
      step();
      return true;
    } catch (const std::exception&) {
      ++service_.traffic().refused_requests;
      send(current_error_reply(), response);
      return false;
    }
  }

  /// Everything that can be refused before the body is read.
  void admit(const httplib::Request& request) const {
    if (!token_.empty() && !Service::is_health_check(current_exchange->path) && !has_token(request))
      throw Refusal(401, "the token is missing or wrong: send the header Authorization: Bearer TOKEN");
    const std::optional<size_t> length = length_header(request, "Content-Length");
    Body::check_size(length.value_or(0), service_.limits());
    if (request.has_header("Transfer-Encoding") &&
        (length || request.get_header_value_count("Transfer-Encoding") > 1 ||
         lower_case_header(request, "Transfer-Encoding") != "chunked"))
      throw Refusal(400, "a body needs either a Content-Length or Transfer-Encoding: chunked");
    const std::string encoding = request.get_header_value("Content-Encoding");
    if (!encoding.empty() && encoding != "gzip" && encoding != "deflate" && encoding != "identity")
      throw Refusal(415,
                    "the Content-Encoding " + cited(encoding) + " is not supported: use gzip or deflate");
  }

  bool has_token(const httplib::Request& request) const {
    constexpr std::string_view kScheme = "bearer ";
    return lower_case_header(request, "Authorization").starts_with(kScheme) &&
           matches_secret(request.get_header_value("Authorization").substr(kScheme.size()), token_);
  }

  static void read_body(const httplib::ContentReader& reader, Body& body) {
    Connection& connection = current_exchange->connection;
    connection.allow(kMostFramingBytes);
    const bool is_whole = reader([&](const char* data, size_t size) {
      body.append({data, size});
      if (size > 0) connection.allow(kMostFramingBytes);
      return true;
    });
    if (connection.fault() == Connection::Fault::kStalled) throw stalled();
    if (!is_whole || connection.fault() != Connection::Fault::kNone)
      throw Refusal(400, "the body is cut short, or its chunks or compression are damaged");
    current_exchange->has_unread_body = false;
  }

  void answer(const httplib::Request& request, std::string_view body, httplib::Response& response) {
    const std::optional<size_t> json_bytes = length_header(request, kJsonBytesHeader);
    Connection& connection = current_exchange->connection;
    if (!connection.begin_work()) throw stalled();
    send(service_.answer(request.method, current_exchange->path, body, json_bytes), response);
    connection.end_work();
  }

  static Refusal stalled() { return {408, "the request came too slowly: see --stall-timeout"}; }

  Reply unreadable_head(const Connection& connection) const {
    if (connection.fault() == Connection::Fault::kStalled) return error_reply(408, stalled().what());
    if (connection.fault() != Connection::Fault::kOverAllowance)
      return error_reply(400, "the request is not valid HTTP, or one of its lines is longer than 8192 bytes");
    return error_reply(431, fmt::format("the headers are too large: --max-header is {} bytes",
                                        service_.limits().header_bytes));
  }

  /// Sees every response, also those with which the library refuses a request itself.
  void finish(httplib::Response& response) {
    Exchange& exchange = *current_exchange;
    if (!exchange.is_answered) {
      ++service_.traffic().refused_requests;
      send(unreadable_head(exchange.connection), response);
      exchange.is_last = true;
    }
    exchange.is_written = true;
    exchange.is_last = exchange.is_last || exchange.has_unread_body || !keeps_alive;
    for (const char* name : {"Content-Length", "Connection", "Keep-Alive", "Accept-Ranges"})
      response.headers.erase(name);
    response.set_header("Content-Length", std::to_string(response.body.size()));
    response.set_header("Connection", exchange.is_last ? "close" : "keep-alive");
  }

  Service& service_;
  std::string token_;
};

Http::Http(Service& service, const std::string& token)
    : library_(std::make_unique<Library>(service, token)) {}

Http::~Http() = default;

void Http::converse(Connection& connection) { library_->converse(connection); }

void Http::stop_keeping_alive() { library_->keeps_alive = false; }

std::string parting_message(const Reply& reply) {
  return fmt::format(
      "HTTP/1.1 {} Refused\r\nConnection: close\r\nContent-Length: {}\r\nContent-Type: {}\r\n\r\n{}",
      reply.status, reply.body.size(), reply.content_type, reply.body);
}

}  // namespace ferrule::serve
