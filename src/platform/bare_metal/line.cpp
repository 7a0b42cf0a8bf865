#include "platform/line.h"

namespace ferrule::platform {

bool Line::open(const char* /*address*/, uint32_t /*timeout_ms*/, Status& status) {
  return status.fail(FERRULE_UNSUPPORTED, +"this platform has no addresses: give the instance a transport");
}

void Line::adopt_socket(int /*descriptor*/) {}

void Line::close() {}

ferrule_transport Line::transport() { return {}; }

}  // namespace ferrule::platform
