/* app MODEL.fer METHOD INPUTS OUTPUTS */
#include "plugin.c" /* NOLINT(bugprone-suspicious-include): the manual's commands name one source. */

int main(int argc, char** argv) {
  return argc == 5 ? run_model(argv[1], strtoul(argv[2], NULL, 10), argv[3], argv[4]) : 2;
}
