// An image that does use a heap, to show that the search for one would notice.
#include <malloc.h>

void* volatile kept;

int main() {
  kept = new int;
  kept = memalign(64, 1);
}
