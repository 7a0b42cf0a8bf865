// Accepts connections, and gives each a thread.
#pragma once

#include <functional>
#include <string>

#include "serve/service.h"
#include "worker/listener.h"

namespace ferrule::serve {

/// Serves until SIGTERM or SIGINT, and returns when the requests in hand are answered. A second signal ends
/// the process at once. The listener is closed at the first.
void serve(Service& service, std::unique_ptr<worker::Listener> listener, const std::string& token,
           const std::function<void()>& on_ready);

}  // namespace ferrule::serve
