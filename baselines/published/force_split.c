/* Preloaded into the published HFT program, which splits its input by one rand() a line.
 * After each srand, the first answers come from the file R3_SPLIT_DRAWS (native ints). */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static FILE *draws;

void srand(unsigned seed) {
  if (draws) fclose(draws);
  draws = fopen(getenv("R3_SPLIT_DRAWS"), "rb");
  ((void (*)(unsigned))dlsym(RTLD_NEXT, "srand"))(seed);
}

int rand(void) {
  static int (*real)(void);
  int draw;
  if (draws && fread(&draw, sizeof draw, 1, draws) == 1) return draw;
  if (draws) fclose(draws), draws = NULL;
  if (!real) real = (int (*)(void))dlsym(RTLD_NEXT, "rand");
  return real();
}
