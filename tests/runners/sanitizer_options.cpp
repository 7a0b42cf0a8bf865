// libstdc++ counts an exception's owners in code that the thread sanitizer cannot see. So when a worker lets
// go of an error that a caller has read, freeing it would look like a race.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
  return "race:std::__exception_ptr::exception_ptr::_M_release\n"
         "race:std::runtime_error::~runtime_error\n";
}
