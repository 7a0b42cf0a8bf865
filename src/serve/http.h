// HTTP on one connection. Only its source sees cpp-httplib, which reads and writes the messages. That
// library's own loop is not used: it lets connections queue without bound behind a fixed number of threads,
// lets a line grow for ever, and waits for idle clients when it stops.
#pragma once

#include <memory>
#include <string>

#include "serve/connection.h"
#include "serve/service.h"

namespace ferrule::serve {

class Http {
 public:
  /// An empty token lets everybody in.
  Http(Service& service, const std::string& token);
  ~Http();

  /// Answers requests until the connection is to end. Each connection may have a thread of its own.
  void converse(Connection& connection);

  /// Later replies end their connections.
  void stop_keeping_alive();

 private:
  class Library;
  std::unique_ptr<Library> library_;
};

/// A whole message that also ends the connection, for a client whose request has not been read.
std::string parting_message(const Reply& reply);

}  // namespace ferrule::serve
