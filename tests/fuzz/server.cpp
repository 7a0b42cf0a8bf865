// What a client sends to `ferrule serve`, over a pair of sockets. An input that begins with a brace is the
// body of a request to each model, so that changes can keep its JSON whole.
#include <sys/socket.h>

#include <cstring>
#include <list>

#include "serve/http.h"
#include "support/mutators.h"
#include "support/trial.h"

using namespace ferrule;

namespace {

struct Server {
  Server() : service(open_models(), limits), http(service, "") {}

  std::vector<serve::Model*> open_models() {
    std::vector<serve::Model*> all;
    for (const char* name : {"packed", "states", "methods"}) {
      const Program program = fuzz::kept_program(name);
      const serve::RunnerWishes wishes{.options = {.instance = {.should_stop = fuzz::always_stop}}};
      all.push_back(&models.emplace_back(name, program, serve::choose_runner(program, wishes), limits));
    }
    return all;
  }

  serve::Limits limits{.body_bytes = 1'000'000, .sequences = 4, .sequence_idle_ms = 1};
  std::list<serve::Model> models;
  serve::Service service;
  serve::Http http;
};

void converse(Server& server, std::string_view request) {
  int ends[2];
  fuzz::require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "there are no sockets");
  const worker::Descriptor client(ends[0]);
  send(client.get(), request.data(), request.size(), MSG_DONTWAIT);
  shutdown(client.get(), SHUT_WR);
  // Nobody reads the replies, so a long run of them stalls.
  const serve::Limits limits{.stall_ms = 1};
  serve::Connection connection{worker::Descriptor(ends[1]), limits, -1};
  server.http.converse(connection);
}

}  // namespace

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return fuzz::mutate_json(data, size, room, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static Server server;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  server.service.end_idle_sequences();
  if (!text.starts_with('{')) return converse(server, text), 0;
  // Binary data follows a zero.
  const size_t zero = text.find('\0');
  const std::string body = std::string(text).erase(std::min(zero, size), 1);
  for (const serve::Model& model : server.models) {
    server.service.answer("POST", "/v2/models/" + model.name() + "/infer", body,
                          zero != std::string_view::npos ? std::optional(zero) : std::nullopt);
  }
  return 0;
}
